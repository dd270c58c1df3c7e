#include "src/profiling/capture/ptrace/tracer/waits.h"

#include "src/profiling/capture/ptrace/tracer/task_files.h"
#include "src/profiling/capture/ptrace/tracer/weights.h"

// A wait that lasts for so many ticks is unlike those that we miss, and stands only for itself.
// After the second number, we know its length well.
enum { LONG_TICKS = 2, MEASURED_TICKS = 10 };
enum { MOST_FAILED_COPIES = 8, MOST_UNSEEN_PERIODS = 40 };

void waits_close(struct tracer *tracer, struct traced_thread *thread, uint64_t ago_ns) {
  struct wait_account *account = &thread->waits;
  if (!account->opened_in_tick) return;
  uint64_t ticks = tracer->tick - account->opened_in_tick;
  struct wait_ending wait = {ticks < MEASURED_TICKS ? WAIT_SEEN : WAIT_ALONE, .count = 1};
  if (ticks < LONG_TICKS) {
    wait.count += account->unseen_count;
    wait.blocked_extra_ns = (int64_t)account->unseen_ns;
    account->unseen_ns = account->unseen_count = 0;
  }
  account->opened_in_tick = 0;
  tracer_report(tracer,
                (struct tracer_report){REPORT_RESUMED, .pid = thread->process->pid, thread->tid,
                                       .resumption = {ago_ns, wait}},
                NULL);
}

// The time since the last update, and the part of it in which the thread waited.
struct interval {
  int64_t whole_ns, waited_ns;
};

// As with perf events, a wait lasts until the thread has a CPU again. The kernel has one sum for
// that delay and for the time after preemptions, so we share it out by turns.
static struct interval take_interval(const struct tracer *tracer, struct traced_thread *thread,
                                     int64_t wakes) {
  struct wait_account *account = &thread->waits;
  const struct schedule *now = &thread->schedule, *old = &account->schedule;
  uint64_t now_ns = tracer_clock_ns(tracer);
  int64_t turns = (int64_t)(now->turns - old->turns);
  int64_t displaced_ns = (int64_t)(now->queued_ns - old->queued_ns);
  if (turns > 0) displaced_ns -= displaced_ns * MAX(MIN(wakes, turns), 0) / turns;
  displaced_ns += (int64_t)account->held_ns;
  thread->owed.queued_ns += displaced_ns;
  struct interval interval = {.whole_ns = (int64_t)(now_ns - account->updated_at_ns)};
  interval.waited_ns = interval.whole_ns - (int64_t)(now->cpu_ns - old->cpu_ns) - displaced_ns;
  account->updated_at_ns = now_ns;
  account->schedule = *now;
  account->held_ns = 0;
  return interval;
}

// The open wait lasted at least until the last tick. If the thread has left its CPU again, it gets
// half of the time since then in which the thread did not run. What remains of the interval is for
// later samples.
static void end_open_wait(struct tracer *tracer, struct traced_thread *thread,
                          struct interval *interval, bool has_left_again) {
  int64_t most_ns =
      MAX(MIN(interval->waited_ns + thread->waits.unsettled_ns, interval->whole_ns), 0);
  int64_t least_ns = MIN(most_ns, MAX(interval->whole_ns - (int64_t)tracer->interval_ns, 0));
  int64_t lasted_ns = has_left_again ? (least_ns + most_ns) / 2 : most_ns;
  interval->whole_ns -= lasted_ns;
  interval->waited_ns -= lasted_ns;
  waits_close(tracer, thread, interval->whole_ns);
}

void waits_update(struct tracer *tracer, struct traced_thread *thread,
                  const struct proc_stat *stat) {
  struct wait_account *account = &thread->waits;
  // A single sample of a blocked thread needs no count of its switches.
  enum run_state run_state = tracer->settings.takes_one_sample && !stat->is_running
                                 ? THREAD_JUST_WOKEN
                                 : task_files_find_run_state(tracer, thread);
  bool is_waiting = run_state == THREAD_JUST_WOKEN || !stat->is_running;
  weights_read_time(tracer, thread);
  if (!account->updated_at_ns) {
    *account =
        (struct wait_account){tracer_clock_ns(tracer), thread->schedule, thread->run_state.switches,
                              .was_waiting = is_waiting, .unsettled_count = is_waiting};
    return;
  }
  uint32_t sleeps = thread->run_state.switches.sleeps - account->switches.sleeps;
  sleeps -= MIN(account->stops, sleeps);
  bool has_moved = thread->schedule.turns != account->schedule.turns;
  // After a stop of ours it looks just woken too.
  if (stat->is_running && !sleeps) is_waiting = account->was_waiting && !has_moved;
  struct interval interval =
      take_interval(tracer, thread, (int64_t)sleeps + account->was_waiting - is_waiting);
  bool may_have_waited = sleeps || (account->was_waiting && !account->opened_in_tick);
  if (sleeps) account->latest_ns = 0;
  if (sleeps || account->was_waiting) account->awake_since_ns = account->updated_at_ns;
  account->latest_ns += sleeps + account->was_waiting > 1
                            ? MIN(interval.waited_ns, (int64_t)tracer->interval_ns) / 2
                            : interval.waited_ns;
  if (account->opened_in_tick)
    end_open_wait(tracer, thread, &interval, sleeps || run_state == THREAD_PREEMPTED);
  account->unsettled_ns += interval.waited_ns;
  if (may_have_waited) account->possible_ns += interval.whole_ns;
  account->unsettled_count += sleeps;
  account->switches = thread->run_state.switches;
  account->stops = 0;
  account->has_slept = sleeps || (account->has_slept && !has_moved);
  account->was_waiting = is_waiting;
}

// A virtual machine's host may take time that is neither CPU time nor a wait.
static int64_t settled_ns(const struct wait_account *account) {
  return MAX(MIN(account->unsettled_ns, account->possible_ns), 0);
}

static int64_t share_of_latest_ns(const struct wait_account *account) {
  int64_t all_ns = settled_ns(account);
  return account->unsettled_count > 1 ? MAX(MIN(account->latest_ns, all_ns), 0) : all_ns;
}

uint64_t waits_find_earlier_ns(const struct tracer *tracer, struct traced_thread *thread) {
  struct wait_account *account = &thread->waits;
  struct interval interval = take_interval(tracer, thread, INT32_MAX);
  account->unsettled_ns += interval.waited_ns;
  account->latest_ns += interval.waited_ns;
  account->possible_ns += interval.whole_ns;
  return share_of_latest_ns(account);
}

uint64_t waits_take_last_delay_ns(struct traced_thread *thread) {
  struct wait_account *account = &thread->waits;
  uint64_t delay_ns = thread->schedule.queued_ns - account->schedule.queued_ns;
  account->schedule.queued_ns = thread->schedule.queued_ns;
  account->schedule.turns = thread->schedule.turns;
  account->unsettled_ns -= (int64_t)delay_ns;
  account->latest_ns = 0;
  return delay_ns;
}

bool waits_are_too_brief(const struct tracer *tracer, const struct traced_thread *thread) {
  return thread->waits.failed_copies >= MOST_FAILED_COPIES ||
         thread->waits.unseen_ns >=
             MOST_UNSEEN_PERIODS * MAX(tracer->settings.period_ns, NS_PER_MS);
}

// If an earlier wait was given too much, since the CPU time lagged, this one gives it back.
void waits_open(const struct tracer *tracer, struct traced_thread *thread) {
  struct wait_account *account = &thread->waits;
  account->unseen_ns += settled_ns(account) - share_of_latest_ns(account);
  account->unseen_count += MAX(account->unsettled_count, 1) - 1;
  account->unsettled_ns = MIN(account->unsettled_ns, 0);
  account->possible_ns = account->unsettled_count = account->failed_copies = 0;
  account->was_waiting = true;
  account->opened_in_tick = tracer->tick;
}
