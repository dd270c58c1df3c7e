#include "src/launch/reaper.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/base/clock.h"
#include "src/profiling/capture/ptrace/tracer/tracer.h"

// The child has our signals as they were, so that the command inherits tperf's own.
static pid_t fork_and_adopt(int start_socket) {
  sigset_t all;
  pid_t child = prctl(PR_SET_CHILD_SUBREAPER, 1) ? -1 : fork();
  if (!child) return 0;
  if (child < 0) {
    send(start_socket, &(pid_t){-errno}, sizeof(pid_t), MSG_NOSIGNAL);
    _exit(1);
  }
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  signal(SIGCHLD, SIG_DFL);
  return child;
}

static _Noreturn void reap(struct reaper_record *record, pid_t tracer, bool awaits_descendants) {
  prctl(PR_SET_NAME, "tperf-reaper");
  closefrom(STDIN_FILENO);
  siginfo_t ended;
  while ((tracer || awaits_descendants || record->command_status < 0) &&
         !TEMP_FAILURE_RETRY(waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT | __WALL))) {
    int status = 0;
    if (ended.si_pid == tracer) record->tracer_cpu_ns = clock_process_cpu_ns(tracer);
    if (ended.si_pid == tracer) tracer = 0;
    waitpid(ended.si_pid, &status, __WALL);
    // A descendant may be given the same pid.
    if (ended.si_pid == record->command && record->command_status < 0)
      record->command_status = status;
  }
  _exit(0);
}

void reaper_start(struct reaper_record *record, int start_socket, int tracer_socket,
                  bool awaits_descendants) {
  if (tracer_socket >= 0) {
    pid_t tracer = fork_and_adopt(start_socket);
    if (tracer) reap(record, tracer, awaits_descendants);
    record->tracer = getpid();
  }
  pid_t command = fork_and_adopt(start_socket);
  if (!command) return;
  record->command = command;
  send(start_socket, &command, sizeof command, MSG_NOSIGNAL);
  if (tracer_socket < 0) reap(record, 0, awaits_descendants);
  dup2(tracer_socket, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  tracer_run(command, awaits_descendants, &record->command_status);
  _exit(0);
}
