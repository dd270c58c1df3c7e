#include "src/cli/child.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "src/cli/commands.h"
#include "src/profiling/process/proc.h"

static _Noreturn void wait_and_exec(int gate, char **command, bool yields_stdout) {
  char go;
  if (yields_stdout) dup2(STDERR_FILENO, STDOUT_FILENO);
  if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
    execvp(command[0], command);
    send(gate, &(int){errno}, sizeof(int), MSG_NOSIGNAL);
  }
  _exit(EXIT_CANNOT_START);
}

bool child_fork(struct child *child, char **command, char **variables, bool yields_stdout,
                struct error *error) {
  int ends[2] = {-1, -1};
  pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
  if (pid < 0)
    error_set(error, "cannot start %s: %s; check ulimit -u and ulimit -n", command[0],
              strerror(errno));
  if (pid <= 0) close_at(&ends[0]);
  for (; !pid && variables && *variables; variables++) putenv(*variables);
  if (!pid) wait_and_exec(ends[1], command, yields_stdout);
  close_at(&ends[1]);
  signal(SIGCHLD, SIG_DFL);  // If it is ignored, there is no status to wait for.
  if (pid > 0) *child = (struct child){command, pid, .gate = ends[0]};
  return pid > 0;
}

bool child_release(struct child *child, struct error *error) {
  int failure = 0;
  send(child->gate, "", 1, MSG_NOSIGNAL);
  if (TEMP_FAILURE_RETRY(read(child->gate, &failure, sizeof failure)) <= 0) return true;
  const char *remedy = failure != ENOENT ? "check that it is a program that you may run"
                       : strchr(child->command[0], '/')
                           ? "check its path, and that of its interpreter"
                           : "check PATH, or give a path such as ./program";
  return error_set(error, "cannot start %s: %s; %s", child->command[0], strerror(failure), remedy);
}

// The descriptor comes first, so that it cannot be of a stranger who was given the same pid.
static void note_if_descendant(void *context, pid_t pid) {
  struct child *child = context;
  AUTO_CLOSE int fd = pidfd_open(pid, 0);
  if (fd >= 0 && proc_descends_from(&(struct proc){0}, pid, child->pid) &&
      VECTOR_PUSH(&child->family, fd))
    take_fd(&fd);
}

void child_signal(struct child *child, int signal) {
  child->was_signalled = true;
  if (child->pid) proc_list(&(struct proc){0}, 0, note_if_descendant, child);
  if (child->pid) kill(child->pid, signal);
  VECTOR_EACH (fd, &child->family) pidfd_send_signal(*fd, signal, NULL, 0);
}

void child_reap(struct child *child) {
  if (child->pid) TEMP_FAILURE_RETRY(wait4(child->pid, &child->wait_status, 0, &child->usage));
  child->pid = 0;
}

void child_deinit(struct child *child) {
  if (!child->command) return;
  if (child->pid || child->was_signalled) child_signal(child, SIGKILL);
  child_reap(child);
  close_at(&child->gate);
  VECTOR_EACH (fd, &child->family) close_at(fd);
  VECTOR_FREE(&child->family);
}
