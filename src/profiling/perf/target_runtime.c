#include "src/profiling/perf/target_runtime.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "src/profiling/process/proc.h"
#include "src/profiling/runtimes/finder.h"

enum { MAX_WAIT_MS = 3000 };  // A file takes some milliseconds.

static void answer_if_copied(const char *path) {
  const struct runtime *runtime = runtime_finder_in_file(path);
  if (runtime->copy) _exit(write(STDOUT_FILENO, &runtime, sizeof(void *)) < 0);
}

// A program may also load a runtime by dlopen. Only the libraries that are named like one are read.
static void ask_about_library(void *pid, const struct mapping_report *mapping) {
  AUTO_BUFFER struct buffer path = {0};
  if (runtimes[runtimes_guess_from_path(mapping->path)]->copy)
    answer_if_copied(buffer_format(&path, "/proc/%d/root%s", *(pid_t *)pid, mapping->path));
}

static _Noreturn void ask(const struct buffer *programs, struct pid_list processes, int answer) {
  AUTO_BUFFER struct buffer path = {0};
  dup2(answer, STDOUT_FILENO);
  closefrom(STDERR_FILENO);
  for (size_t at = 0; at < programs->size; at += strlen((char *)programs->data + at) + 1)
    answer_if_copied((char *)programs->data + at);
  for (size_t i = 0; i < processes.count; i++) {
    pid_t pid = processes.items[i];
    answer_if_copied(buffer_format(&path, "/proc/%d/exe", pid));
    proc_read_mappings(&(struct proc){0}, pid, ask_about_library, &pid);
  }
  _exit(0);
}

const struct runtime *target_runtime_find(const struct buffer *programs,
                                          struct pid_list processes) {
  const struct runtime *runtime = runtimes[RUNTIME_NONE];
  int ends[2] = {-1, -1};
  pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : fork();
  if (!child) ask(programs, processes, ends[1]);
  close_at(&ends[1]);
  if (child > 0 && poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, MAX_WAIT_MS) > 0) {
    (void)!read(ends[0], &runtime, sizeof(void *));
    waitpid(child, NULL, 0);
  } else if (child > 0) {
    kill(child, SIGKILL);  // A hung child cannot exit, so we do not wait.
  }
  close_at(&ends[0]);
  return runtime;
}
