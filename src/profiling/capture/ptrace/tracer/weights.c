#include "src/profiling/capture/ptrace/tracer/weights.h"

#include "src/profiling/capture/ptrace/tracer/task_files.h"

// What a thread's page faults have added to the kernel's time must not last for ever.
#define MAX_KERNEL_CREDIT_NS (200 * NS_PER_MS)
enum {
  FEW_PAYMENTS = 2,
  MOST_PERIODS_IN_ADVANCE = 4,

  MAX_PERIODS = 4096
};

bool weights_read_time(struct tracer *tracer, struct traced_thread *thread) {
  struct schedule now, *old = &thread->schedule;
  if (!task_files_read_schedule(tracer, thread, &now) ||
      (now.cpu_ns == old->cpu_ns && now.turns == old->turns))
    return false;
  int64_t cpu_ns = (int64_t)(now.cpu_ns - MIN(old->cpu_ns, now.cpu_ns));
  thread->owed.cpu_ns += cpu_ns;
  tracer->claimed_cpu_ns += cpu_ns;
  thread->ran_at_ns = tracer->now_ns;
  thread->is_settled = false;
  *old = now;
  return true;
}

bool weights_is_owed(const struct tracer *tracer, const struct traced_thread *thread, int periods) {
  return thread->owed.cpu_ns >= periods * (int64_t)MAX(tracer->settings.period_ns, NS_PER_MS);
}

int64_t weights_to_periods(const struct tracer *tracer, int64_t time_ns) {
  int64_t period_ns = (int64_t)tracer->settings.period_ns;
  return MIN(MAX(time_ns + period_ns / 2, 0) / period_ns, MAX_PERIODS);
}

// After its last sample a thread runs on, by about as much as its samples weigh, less half a
// period. A thread that has had a few samples gets that in advance.
static int64_t payable_ns(const struct tracer *tracer, const struct owed_time *owed) {
  int64_t period_ns = (int64_t)tracer->settings.period_ns;
  if (owed->payments < FEW_PAYMENTS) return owed->cpu_ns;
  int64_t mean_ns = (int64_t)owed->paid_periods * period_ns / (int64_t)owed->payments;
  return owed->cpu_ns + MIN(mean_ns - period_ns / 2, MOST_PERIODS_IN_ADVANCE * period_ns);
}

bool weights_is_due(const struct tracer *tracer, const struct traced_thread *thread) {
  return tracer->settings.takes_one_sample ||
         weights_to_periods(tracer, payable_ns(tracer, &thread->owed));
}

static void take_time(const struct tracer *tracer, struct owed_time *owed, bool is_limited,
                      struct reported_sample *sample) {
  int64_t period_ns = (int64_t)tracer->settings.period_ns;
  int64_t limit_ns = is_limited ? owed->kernel_credit_ns + (int64_t)COUNT_STEP_NS : INT64_MAX;
  if (owed->cpu_ns <= limit_ns) owed->looks_since_paid = 0;
  sample->running_periods = weights_to_periods(tracer, MIN(payable_ns(tracer, owed), limit_ns));
  owed->paid_periods += sample->running_periods;
  owed->payments += sample->running_periods > 0;
  owed->cpu_ns -= sample->running_periods * period_ns;
  owed->due_from_ns = tracer_clock_ns(tracer) + MAX(period_ns / 2 - payable_ns(tracer, owed), 0);
  if (sample->is_in_call) owed->kernel_credit_ns -= sample->running_periods * period_ns;
  owed->kernel_credit_ns = MAX(MIN(owed->kernel_credit_ns, (int64_t)MAX_KERNEL_CREDIT_NS),
                               -(int64_t)MAX_KERNEL_CREDIT_NS);
}

bool weights_take(struct tracer *tracer, struct traced_thread *thread, const struct proc_stat *stat,
                  enum meeting meeting, struct reported_sample *sample) {
  struct owed_time *owed = &thread->owed;
  owed->kernel_credit_ns += (int64_t)(stat->kernel_cpu_ns - owed->kernel_cpu_ns);
  owed->kernel_cpu_ns = stat->kernel_cpu_ns;
  if (tracer->settings.takes_one_sample) {
    sample->running_periods = !thread->was_sampled;
  } else {
    take_time(tracer, owed, sample->is_in_call && meeting != MET_EXACTLY, sample);
  }
  // A thread has one wait at a time, and the end of its last may not be reported yet.
  if (sample->running_periods && !thread->waits.opened_in_tick) {
    sample->queued_ns = weights_to_periods(tracer, owed->queued_ns) * tracer->settings.period_ns;
    owed->queued_ns -= (int64_t)sample->queued_ns;
  }
  const struct wait_account *waits = &thread->waits;
  if (waits->awake_since_ns) sample->awake_ns = waits->updated_at_ns - waits->awake_since_ns;
  thread->was_sampled |= sample->running_periods;
  thread->process->sampled_ns += sample->running_periods * tracer->settings.period_ns;
  if (!tracer_is_full(tracer)) return sample->running_periods;
  tracer->lost_periods += sample->running_periods;
  return false;
}
