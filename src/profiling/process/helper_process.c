#include "src/profiling/process/helper_process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/macros.h"
#include "src/base/vector.h"
#include "src/profiling/cache/cache_folder.h"

enum {
  MAX_SPENT_MS = 10000,  // Running or asleep. Waiting for a CPU is not the fault of the file.
  MAX_WAIT_MS = 60000,
  EXIT_WAIT_MS = 20,
};

// All of the process's helpers share one cache on disk, and do without it once it has hung.
static atomic_bool has_cache_hung;

bool helper_start(struct helper *helper, const char *argument, int type) {
  int sockets[2];
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, sockets)) return false;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, sockets[1], STDIN_FILENO);
  // A helper that hangs must not hold a pipe open that somebody reads to its end. What it prints
  // goes nowhere.
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/", O_PATH, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  // Out of reach of the terminal's Ctrl-C, after which there is still work to do.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  char *arguments[] = {"tperf-helper", (char *)argument, NULL};
  int failure =
      posix_spawn(&helper->pid, "/proc/self/exe", &actions, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(sockets[1]);
  helper->socket = sockets[0];
  if (failure) {
    helper->pid = 0;
    close_at(&helper->socket);
  }
  return !failure;
}

bool helper_send(struct helper *helper, const void *request, size_t size,
                 const struct passed_fds *fds) {
  if (helper->pid && fd_passing_send(helper->socket, request, size, fds) >= 0) return true;
  helper_stop(helper);
  return helper_start(helper, HELPER_ARGUMENT, SOCK_SEQPACKET) &&
         fd_passing_send(helper->socket, request, size, fds) >= 0;
}

// What the helper's main thread is doing. Its other threads only watch JIT maps.
struct activity {
  bool is_runnable;  // Whether it runs, or waits for nothing but a CPU.
  bool waits_for_cache;
  uint64_t progress;  // This changes whenever it has woken.
  uint64_t cpu_ns;    // Of the whole helper.
};

static struct activity read_activity(pid_t pid) {
  static const char sleeps[] = "\nvoluntary_ctxt_switches:";
  struct activity activity = {.cpu_ns = clock_process_cpu_ns(pid)};
  AUTO_BUFFER struct buffer status = {0};
  if (file_read(&status, 16 * KIB, "/proc/%d/status", pid) &&
      strstr((const char *)status.data, sleeps)) {
    activity.is_runnable = strstr((const char *)status.data, "\nState:\tR");
    activity.progress = proc_parse_status(&status, sleeps, 10);
    activity.waits_for_cache =
        proc_parse_status(&status, "\nSigBlk:", 16) >> (CACHE_WAIT_SIGNAL - 1) & 1;
  } else {
    activity.progress = activity.cpu_ns;
  }
  return activity;
}

static void give_up_cache(void) {
  if (!atomic_exchange(&has_cache_hung, true))
    log_line("the cache on disk does not answer, so we go on without it; see `tperf doctor`");
}

bool helper_hangs_in_cache(const struct helper *helper, uint64_t *progress) {
  int64_t child;  // Which does a look-up.
  bool has_child = file_read_number(&child, "/proc/%d/task/%d/children", helper->pid, helper->pid);
  struct activity now = read_activity(has_child ? (pid_t)child : helper->pid);
  bool hangs = now.waits_for_cache && !now.is_runnable && now.progress == *progress;
  *progress = now.progress;
  if (hangs) give_up_cache();
  return hangs;
}

static bool wait_for_input(const struct helper *helper, int stall_ms) {
  int step_ms = stall_ms / 4;
  struct pollfd input = {.fd = helper->socket, .events = POLLIN};
  struct activity last = {0};
  uint64_t spent_ns = 0;
  for (int waited_ms = 0, stalled_ms = 0;
       waited_ms < MAX_WAIT_MS && spent_ns < MAX_SPENT_MS * NS_PER_MS && stalled_ms < stall_ms;
       waited_ms += step_ms) {
    if (TEMP_FAILURE_RETRY(poll(&input, 1, step_ms))) return true;
    struct activity now = read_activity(helper->pid);
    uint64_t step_ns = step_ms * NS_PER_MS;
    spent_ns += now.is_runnable ? MIN(now.cpu_ns - last.cpu_ns, step_ns) : step_ns;
    stalled_ms = now.is_runnable || now.progress != last.progress ? 0 : stalled_ms + step_ms;
    last = now;
  }
  if (last.waits_for_cache) give_up_cache();
  return false;
}

enum helper_outcome helper_receive(struct helper *helper, int stall_ms, void *reply, size_t size,
                                   struct passed_fds *fds) {
  *fds = NO_PASSED_FDS;
  bool has_input = wait_for_input(helper, stall_ms);
  if (has_input && fd_passing_receive(helper->socket, reply, size, fds) == (ssize_t)size)
    return HELPER_ANSWERED;
  fd_passing_close(fds);
  helper_stop(helper);
  return has_input ? HELPER_DIED : HELPER_HUNG;
}

// A helper that was killed in a wait, or with a large heap, may outlast its owner. So the process
// has one list of those that it has yet to reap.
static void abandon_and_reap(pid_t pid) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static VECTOR(pid_t) abandoned;
  pthread_mutex_lock(&mutex);
  if (pid) (void)VECTOR_PUSH(&abandoned, pid);
  for (size_t i = abandoned.count; i--;) {
    if (waitpid(abandoned.items[i], NULL, WNOHANG))
      abandoned.items[i] = abandoned.items[--abandoned.count];
  }
  pthread_mutex_unlock(&mutex);
}

void helper_let_go(struct helper *helper) {
  close_at(&helper->socket);
  abandon_and_reap(helper->pid);
  helper->pid = 0;
}

void helper_stop(struct helper *helper) {
  pid_t pid = helper->pid;
  if (pid) {
    helper->pid = 0;
    close_at(&helper->socket);
    kill(-pid, SIGKILL);  // With its broker.
    for (int step = 0; pid && step < EXIT_WAIT_MS * 5; step++) {
      usleep(200);
      if (waitpid(pid, NULL, WNOHANG)) pid = 0;
    }
  }
  abandon_and_reap(pid);
}

void file_request_init(struct file_request *request, enum file_operation operation,
                       const struct space_owner *owner, const struct mapping *mapping) {
  *request =
      (struct file_request){.operation = operation, .owner = *owner, .skips_cache = has_cache_hung};
  if (!mapping || !mapping->file) return;
  request->identity = mapping->file->identity;
  request->start = mapping->start;
  request->end = mapping->end;
  request->is_behind_lock = mapping->file->is_behind_lock;
  snprintf(request->path, sizeof request->path, "%s", mapping->file->path);
}

bool file_request_send(struct helper *helper, const struct file_request *request,
                       const struct mapping *mapping, int data) {
  const struct mapped_file *file = mapping ? mapping->file : NULL;
  bool is_for_memory = request->operation == FILE_READ_MEMORY;
  AUTO_CLOSE int pin = held_file_duplicate(!file ? NULL : is_for_memory ? file->memory : file->pin);
  AUTO_CLOSE int root = held_file_duplicate(is_for_memory ? NULL : request->owner.root);
  size_t size = offsetof(struct file_request, path) + strlen(request->path) + 1;
  return helper_send(helper, request, size, &(struct passed_fds){{pin, root, data}});
}

// A first death does not show that the file is bad: the helper may have run out of memory.
int file_request_call(struct helper *helper, int stall_ms, const struct file_request *request,
                      const struct mapping *mapping, int data, struct file_reply *reply) {
  struct passed_fds fds;
  struct file_request without_cache;
  enum helper_outcome outcome = HELPER_DIED;
  for (int tries = 0; tries < 2 && outcome == HELPER_DIED; tries++) {
    if (!file_request_send(helper, request, mapping, data)) {
      file_reply_fail(reply, FILE_MISSING, "the helper process that reads files did not start");
      return -1;
    }
    outcome = helper_receive(helper, stall_ms, reply, sizeof *reply, &fds);
    if (outcome == HELPER_ANSWERED || request->skips_cache) continue;
    // The second try does without the cache, which may have been the cause.
    without_cache = *request;
    without_cache.skips_cache = true;
    request = &without_cache;
    if (has_cache_hung) outcome = HELPER_DIED;
  }
  if (outcome == HELPER_HUNG) file_reply_fail(reply, FILE_HUNG, FILE_TOOK_TOO_LONG);
  if (outcome == HELPER_DIED) file_reply_fail(reply, FILE_BAD, "it is damaged or too large");
  return fds.fds[FILE_SLOT_DATA];
}
