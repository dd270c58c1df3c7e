#include "src/profiling/capture/ptrace/tracer/unseen_time.h"

#include <sys/resource.h>

#include "src/profiling/capture/ptrace/tracer/task_files.h"
#include "src/profiling/capture/ptrace/tracer/tasks.h"
#include "src/profiling/capture/ptrace/tracer/weights.h"

enum { LEAST_LEFTOVER_PERIODS = 6 };

// All the CPU time so far of the processes, and of those that they or we have reaped. Parents come
// first, so one that reaps a child meanwhile makes the sum too low, and never too high.
static int64_t read_total_cpu_ns(struct tracer *tracer) {
  struct rusage reaped = {0};
  getrusage(RUSAGE_CHILDREN, &reaped);
  uint64_t total_ns = timeval_ns(reaped.ru_utime) + timeval_ns(reaped.ru_stime);
  VECTOR_EACH (each, &tracer->processes) {
    struct traced_process *process = *each;
    struct proc_stat stat;
    uint64_t cpu_ns = clock_ns(process->cpu_clock);
    if (tracer->now_ns - process->ran_at_ns < IDLE_AFTER_NS || cpu_ns != process->cpu_ns)
      process->reaped_cpu_ns = proc_unguarded_stat(process->pid, &stat) ? stat.reaped_cpu_ns : 0;
    total_ns += process->reaped_cpu_ns + cpu_ns;
  }
  return (int64_t)total_ns;
}

void unseen_time_skip_thread(struct tracer *tracer, struct traced_thread *thread) {
  struct proc_stat stat;
  task_files_read_schedule(tracer, thread, &thread->schedule);
  if (task_files_read_stat(tracer, thread, &stat)) thread->owed.kernel_cpu_ns = stat.kernel_cpu_ns;
}

void unseen_time_skip_past(struct tracer *tracer) {
  struct traced_thread *thread;
  HASH_MAP_EACH (thread, &tracer->threads) unseen_time_skip_thread(tracer, thread);
  VECTOR_EACH (process, &tracer->processes)
    (*process)->sampled_ns = clock_ns((*process)->cpu_clock);
  tracer->claimed_cpu_ns = read_total_cpu_ns(tracer);
}

static int64_t slack_ns(const struct tracer *tracer) {
  return (int64_t)(COUNT_STEP_NS * tracer->processes.count + 4 * tracer->settings.period_ns);
}

// The threads are found and read after the total. So however late we are, their time is not taken
// for that of tasks which have ended.
static void count_cpu_time(struct tracer *tracer) {
  struct traced_thread *thread;
  tracer->total_cpu_ns = read_total_cpu_ns(tracer);
  tracer->counted_in_tick = tracer->tick;
  // Nobody has the time of a child whose parent ignores SIGCHLD.
  tracer->claimed_cpu_ns =
      MIN(tracer->claimed_cpu_ns, tracer->total_cpu_ns + 10 * slack_ns(tracer));
  tasks_find_new(tracer);
  HASH_MAP_EACH (thread, &tracer->threads)
    if (!thread->is_settled && !thread->has_ended) weights_read_time(tracer, thread);
}

// Beside perf events, only the threads of the same process are ours to stand for.
static int64_t find_unclaimed_ns(struct tracer *tracer, struct traced_process *process) {
  if (!tracer->settings.is_beside_events) {
    if (tracer->counted_in_tick != tracer->tick) count_cpu_time(tracer);
    return tracer->total_cpu_ns - tracer->claimed_cpu_ns;
  }
  int64_t unclaimed_ns = (int64_t)(clock_ns(process->cpu_clock) - process->sampled_ns);
  tasks_find_new(tracer);
  VECTOR_EACH (thread, &process->threads) {
    if (!(*thread)->is_settled && !(*thread)->has_ended) weights_read_time(tracer, *thread);
    unclaimed_ns -= (*thread)->owed.cpu_ns;
  }
  return unclaimed_ns;
}

void unseen_time_claim(struct tracer *tracer, struct traced_thread *thread) {
  int64_t claim_ns = MAX(MIN(find_unclaimed_ns(tracer, thread->process), slack_ns(tracer)), 0);
  thread->owed.cpu_ns += claim_ns;
  thread->owed.kernel_credit_ns += claim_ns;
  tracer->claimed_cpu_ns += claim_ns;
}

// The clock of a process that has been reaped is gone. Its threads that were not blocked may have
// run since the last tick.
static uint64_t find_most_cpu_ns(const struct tracer *tracer,
                                 const struct traced_process *process) {
  int runners = 0;
  VECTOR_EACH (thread, &process->threads) runners += !(*thread)->is_settled;
  uint64_t unread_ns = tracer_clock_ns(tracer) - tracer->now_ns + tracer->interval_ns;
  return clock_ns(process->cpu_clock)
             ?: process->cpu_ns + MIN(runners, CPU_COUNT(&tracer->visits.allowed_cpus)) * unread_ns;
}

uint32_t unseen_time_take_leftover(struct tracer *tracer, struct traced_process *process) {
  int64_t least_ns = LEAST_LEFTOVER_PERIODS * (int64_t)MAX(tracer->settings.period_ns, NS_PER_MS);
  int64_t most_ns = (int64_t)(find_most_cpu_ns(tracer, process) - process->sampled_ns);
  VECTOR_EACH (thread, &process->threads) tracer_give_back_time(tracer, *thread);
  if (most_ns < least_ns) return 0;
  count_cpu_time(tracer);
  int64_t leftover_ns = MIN(most_ns, tracer->total_cpu_ns - tracer->claimed_cpu_ns);
  if (leftover_ns < least_ns) return 0;
  int64_t periods = weights_to_periods(tracer, leftover_ns);
  tracer->claimed_cpu_ns += periods * (int64_t)tracer->settings.period_ns;
  process->sampled_ns += periods * tracer->settings.period_ns;
  return periods;
}
