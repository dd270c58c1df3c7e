#include "src/launch/signal_probe.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "src/base/macros.h"

// The probe becomes another program, so that `pkill tperf` and `pidof tperf` do not find it.
static _Noreturn void wait_for_end_of(int exit_pipe) {
  signal(SIGINT, SIG_DFL);
  signal(SIGQUIT, SIG_IGN);  // SIGQUIT would leave a core file.
  dup2(exit_pipe, STDIN_FILENO);
  dup2(exit_pipe, STDOUT_FILENO);
  closefrom(STDERR_FILENO);
  execle("/bin/cat", "cat", NULL, (char *[]){NULL});
  _exit(read(STDIN_FILENO, &(char){0}, 1) < 0);
}

bool signal_probe_start(struct signal_probe *probe) {
  int ends[2] = {-1, -1};
  pid_t pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();
  if (!pid) wait_for_end_of(ends[0]);
  if (pid > 0) *probe = (struct signal_probe){pid, take_fd(&ends[1])};
  close_at(&ends[0]);
  close_at(&ends[1]);
  return pid > 0;
}

// The kernel fixes the exit status when a fatal signal is sent, so ours cannot replace an earlier
// one, even if the probe has not run since.
int signal_probe_stop(struct signal_probe *probe) {
  int status = 0;
  if (!probe->pid) return 0;
  kill(probe->pid, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(probe->pid, &status, 0));
  close_at(&probe->exit_pipe);
  probe->pid = 0;
  return WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL ? WTERMSIG(status) : 0;
}
