#include "src/profiling/process/helper_process.h"

#include <errno.h>
#include <sys/wait.h>

#include "test/unit/unit.h"

// This child leads no group, so like one in an endless wait, it outlives the kill.
TEST(a_helper_that_outlasts_its_owner_is_reaped_by_another) {
  int ends[2];
  assert_int_equal(pipe(ends), 0);
  pid_t pid = fork();
  if (!pid) _exit(close(ends[1]) || read(ends[0], &(char){0}, 1));
  helper_stop(&(struct helper){pid, ends[0]});
  close(ends[1]);
  assert_int_equal(waitid(P_PID, pid, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
  helper_stop(&(struct helper){0});
  assert_true(waitpid(pid, NULL, WNOHANG) < 0 && errno == ECHILD);
}
