#include "src/profiling/process/stall_guard.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>

#include "src/base/clock.h"
#include "test/unit/unit.h"

struct wait {
  int gate;
  int discards;
  eventfd_t value;
};

static void pass_gate(void *data) {
  struct wait *wait = data;
  eventfd_read(wait->gate, &wait->value);
}

static void count_discard(void *data) { eventfd_write(((struct wait *)data)->discards, 1); }

static bool run_wait(uint64_t key, struct wait *wait) {
  return stall_guard_run((struct guarded_call){key, pass_gate, count_discard}, wait, sizeof *wait);
}

// cmocka keeps its state in thread-local storage, so a child does this without it.
#define REQUIRE(condition) (void)((condition) || (_exit(__LINE__), 0))

// In later rounds, threads that were stalled before take over.
static void stall_and_recover(void) {
  int shut = eventfd(0, EFD_SEMAPHORE), open = eventfd(1000, EFD_SEMAPHORE);
  int discards = eventfd(0, EFD_SEMAPHORE);
  for (int round = 0; round < 3; round++) {
    struct wait stalled = {shut, discards, 0}, passed = {open, discards, 0};
    REQUIRE(!run_wait(1, &stalled) && !run_wait(2, &stalled) && !stalled.value);
    REQUIRE(!run_wait(1, &passed) && !passed.value);
    REQUIRE(run_wait(3, &passed) && passed.value == 1);
    eventfd_write(shut, 2);
    for (int i = 0; i < 2; i++) eventfd_read(discards, &(eventfd_t){0});
    while (!run_wait(1, &passed) || !run_wait(2, &passed)) usleep(1000);
  }
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, NULL, &blocked);
  REQUIRE(!sigismember(&blocked, SIGTERM));
}

static void run_in_child(void (*body)(void)) {
  int status = -1;
  if (!fork()) {
    alarm(60);
    body();
    _exit(0);
  }
  wait(&status);
  assert_true(WIFEXITED(status));
  assert_int_equal(WEXITSTATUS(status), 0);
}

TEST(the_caller_goes_on_without_a_call_that_stalls) { run_in_child(stall_and_recover); }

static void work(void *data UNUSED) {
  uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + 300 * NS_PER_MS;
  while (clock_ns(CLOCK_MONOTONIC) < end_ns) continue;
}

static void call_work(void) {
  REQUIRE(stall_guard_run((struct guarded_call){.run = work}, &(int){0}, sizeof(int)));
}

TEST(a_long_call_that_works_is_not_given_up) { run_in_child(call_work); }
