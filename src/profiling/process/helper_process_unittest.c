#include "src/profiling/process/helper_process.h"

#include <errno.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "src/base/clock.h"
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

// A stand-in for a helper, which answers with a byte once `work` returns.
static struct helper start_stand_in(void (*work)(void)) {
  int ends[2];
  assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
  pid_t pid = fork();
  if (!pid) {
    work();
    _exit(fd_passing_send(ends[1], "", 1, &NO_PASSED_FDS) < 0);
  }
  setpgid(pid, pid);
  close(ends[1]);
  return (struct helper){pid, ends[0]};
}

static void spin_for(uint64_t ms) {
  for (uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + ms * NS_PER_MS;
       clock_ns(CLOCK_MONOTONIC) < end_ns;) {
  }
}

// The helper shares one CPU with a rival, and gets about a seventieth of it.
static void starve(void) {
  cpu_set_t one = {0};
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  bool is_rival = !fork();
  if (!is_rival) setpriority(PRIO_PROCESS, 0, 19);
  spin_for(500);
  if (is_rival) _exit(0);
}

static void sleep_on(void) { pause(); }

static enum helper_outcome outcome_of(void (*work)(void)) {
  struct helper helper = start_stand_in(work);
  enum helper_outcome outcome = helper_receive(&helper, 40, &(char){0}, 1, &(struct passed_fds){0});
  helper_stop(&helper);
  return outcome;
}

TEST(a_helper_has_hung_if_it_sleeps_but_not_if_it_waits_for_a_cpu) {
  assert_int_equal(outcome_of(starve), HELPER_ANSWERED);
  assert_int_equal(outcome_of(sleep_on), HELPER_HUNG);
}
