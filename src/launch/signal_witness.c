#include "src/launch/signal_witness.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "src/base/macros.h"

// It becomes another program, so that `pkill tperf` and `pidof tperf` do not find it.
static _Noreturn void wait_for_end_of(int lifeline) {
  signal(SIGINT, SIG_DFL);
  signal(SIGQUIT, SIG_IGN);  // That would leave a core file.
  dup2(lifeline, STDIN_FILENO);
  dup2(lifeline, STDOUT_FILENO);
  closefrom(STDERR_FILENO);
  execle("/bin/cat", "cat", NULL, (char *[]){NULL});
  _exit(read(STDIN_FILENO, &(char){0}, 1) < 0);
}

bool signal_witness_start(struct signal_witness *witness) {
  int ends[2] = {-1, -1};
  pid_t pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();
  if (!pid) wait_for_end_of(ends[0]);
  if (pid > 0) *witness = (struct signal_witness){pid, take_fd(&ends[1])};
  close_at(&ends[0]);
  close_at(&ends[1]);
  return pid > 0;
}

// The kernel fixes the exit status when a fatal signal is sent, so ours cannot replace an earlier
// one, even if the witness has not run since.
int signal_witness_stop(struct signal_witness *witness) {
  int status = 0;
  if (!witness->pid) return 0;
  kill(witness->pid, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(witness->pid, &status, 0));
  close_at(&witness->lifeline);
  witness->pid = 0;
  return WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL ? WTERMSIG(status) : 0;
}
