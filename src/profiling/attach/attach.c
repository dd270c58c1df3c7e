#include "src/profiling/attach/attach.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "src/base/fd_passing.h"
#include "src/base/file.h"
#include "src/profiling/attach/attach_steps.h"

enum { TICK_MS = 20 };

// The lock makes it wait for another tperf's attach, which may have outlived that tperf.
static _Noreturn void run_helper(const struct library_image *image, pid_t pid, int socket) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  setsid();
  prctl(PR_SET_NAME, "tperf-attach");
  flock(file_open(O_RDONLY, "/proc/%d/mem", pid), LOCK_EX);
  struct error error = {0};
  struct passed_fds passed = NO_PASSED_FDS;
  passed.fds[0] = attach_steps_take(image, pid, socket, &error);
  fd_passing_send(socket, &error, sizeof error, &passed);
  _exit(0);
}

int attach_to_process(const struct library_image *image, pid_t pid,
                      const _Atomic bool *is_cancelled, struct error *error) {
  int ends[2] = {-1, -1};
  pid_t helper = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
  if (!helper) close(ends[0]), run_helper(image, pid, ends[1]);
  if (helper < 0)
    error_set(error, "we cannot start a helper (%s); raise our ulimit -u and -n", strerror(errno));
  AUTO_CLOSE int socket = ends[0];
  close_at(&ends[1]);
  if (helper < 0) return -1;
  while (poll(&(struct pollfd){socket, .events = POLLIN}, 1, TICK_MS) <= 0)
    if (*is_cancelled) shutdown(socket, SHUT_WR);
  struct passed_fds passed;
  if (fd_passing_receive(socket, error, sizeof *error, &passed) != sizeof *error)
    error_set(error, "our helper has been killed; try again");
  TEMP_FAILURE_RETRY(waitpid(helper, NULL, 0));
  return passed.fds[0];
}
