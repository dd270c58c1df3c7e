#include "src/profiling/capture/ptrace/tracer/sampling.h"

#include <errno.h>

#include "src/profiling/capture/ptrace/tracer/call_kinds.h"
#include "src/profiling/capture/ptrace/tracer/copying.h"
#include "src/profiling/capture/ptrace/tracer/handover.h"
#include "src/profiling/capture/ptrace/tracer/hazards.h"
#include "src/profiling/capture/ptrace/tracer/programs.h"
#include "src/profiling/capture/ptrace/tracer/task_files.h"
#include "src/profiling/capture/ptrace/tracer/tasks.h"
#include "src/profiling/capture/ptrace/tracer/unseen_time.h"
#include "src/profiling/capture/ptrace/tracer/visits.h"
#include "src/profiling/capture/ptrace/tracer/wait_sampling.h"
#include "src/profiling/capture/ptrace/tracer/waits.h"
#include "src/profiling/capture/ptrace/tracer/weights.h"

enum {
  FEW_THREADS = 16,
  // After so many periods without a sample, a thread is stopped from another CPU, then also where
  // it was preempted, and at last its time goes to a marker.
  OVERDUE_PERIODS = 6,
  LONG_OVERDUE_PERIODS = 10,
  MISSED_PERIODS = 20,
};

// A thread may end its work and block while our stop is on its way. The stop then wakes it for one
// more turn on a CPU, and finds it in a wait that has not used its CPU time. A thread that we saw
// in a queue may have moved on. And a thread that let us in late may have chosen the moment.
static bool is_as_met(const struct tracer *tracer, const struct traced_thread *thread,
                      const struct machine *machine, bool is_in_call) {
  enum meeting meeting = thread->stop.meeting;
  struct system_call call;
  uint64_t turns = thread->schedule.turns - thread->stop.schedule_when_asked.turns;
  if (meeting == MET_IN_QUEUE) return turns <= 1;
  if (tracer->settings.takes_one_sample) return meeting;
  if (meeting == MET_LATE && is_in_call && machine_find_call(thread->tid, machine, &call) &&
      call_kinds_often_yields(call.number))
    return false;
  bool is_too_late = is_in_call && machine_is_interruption(machine_result(machine)) &&
                     turns > (meeting != MET_ON_OTHER_CPU);
  return meeting && !is_too_late;
}

static void sample_registers(struct tracer *tracer, struct traced_thread *thread,
                             const struct machine *machine, bool is_in_call) {
  struct proc_stat stat;
  if (!task_files_read_stat(tracer, thread, &stat) ||
      !programs_follow(tracer, thread, &stat, MAPPINGS_DURING_STOP))
    return;
  struct reported_sample sample = {stat.cpu, .is_in_call = is_in_call,
                                   .is_32_bit = machine->is_32_bit};
  thread->thread_pointer = machine->thread_pointer;
  machine_take_registers(machine, &sample.registers);
  if (thread->stop.meeting == MET_IN_QUEUE) {
    wait_sampling_take_queued(tracer, thread, machine, sample);
  } else if (weights_take(tracer, thread, &stat, thread->stop.meeting, &sample)) {
    copying_report(tracer, thread, sample);
  }
}

void sampling_on_stopped(struct tracer *tracer, struct traced_thread *thread,
                         const struct machine *machine, bool is_in_call) {
  weights_read_time(tracer, thread);
  thread->stop.schedule_when_stopped = thread->schedule;
  if (is_in_call) visits_ask(tracer, thread);
  if (is_as_met(tracer, thread, machine, is_in_call))
    sample_registers(tracer, thread, machine, is_in_call);
}

static void sample_refused(struct tracer *tracer, struct traced_thread *thread) {
  struct proc_stat stat;
  // The kernel also refuses a thread that is exiting.
  if (!task_files_read_stat(tracer, thread, &stat) || !stat.has_program) return;
  struct reported_sample sample = {stat.cpu, .why_no_stack = STACK_REFUSED};
  if (weights_take(tracer, thread, &stat, NOT_MET, &sample)) copying_report(tracer, thread, sample);
}

// A stop would cut a core dump short. And on a busy machine, a thread that has had no CPU since its
// last stop could be kept from ever going on.
static bool may_stop(const struct traced_thread *thread, const struct proc_stat *stat) {
  const struct schedule *now = &thread->schedule, *then = &thread->stop.schedule_when_stopped;
  bool has_moved = now->turns != then->turns || now->cpu_ns != then->cpu_ns;
  return has_moved && !thread->stop.is_awaited && !stat->is_ending && !hazards_is_resting(thread) &&
         !thread->process->is_released &&
         thread->schedule.cpu_ns >= thread->stop.spared_until_cpu_ns;
}

// The less time passes between the last look and the stop, the younger is a wait that it cuts. A
// task that has started since then may be a hazard.
static void stop(struct tracer *tracer, struct traced_thread *thread, enum meeting meeting) {
  const struct machine *known = stops_find_known_registers(tracer, thread);
  tasks_find_new(tracer);
  if (!known && !hazards_allow_stop(tracer, thread, meeting)) return;
  if ((meeting == MET_ON_OTHER_CPU || meeting == MET_IN_QUEUE) &&
      (task_files_find_run_state(tracer, thread) == THREAD_ON_CPU) != (meeting == MET_ON_OTHER_CPU))
    return;
  if (meeting == MET_IN_QUEUE && (known || weights_read_time(tracer, thread))) return;
  if (known) {
    thread->stop.meeting = meeting;
    return sample_registers(tracer, thread, known, true);
  }
  if (tasks_may_have_started(tracer)) return;
  if (stops_request(tracer, thread, meeting)) {
    if (meeting != MET_ON_OTHER_CPU) visits_yield_cpu(tracer);
  } else if (errno == EPERM && meeting != MET_IN_QUEUE) {
    sample_refused(tracer, thread);
  }
}

// The place where a thread has lost its CPU is no fair sample, and so the last resort.
static enum meeting meet(struct tracer *tracer, struct traced_thread *thread,
                         const struct proc_stat *stat) {
  if (tracer->settings.takes_one_sample)
    return task_files_find_run_state(tracer, thread) == THREAD_JUST_WOKEN ? NOT_MET : MET_LATE;
  if (stat->is_running && weights_is_owed(tracer, thread, LONG_OVERDUE_PERIODS) &&
      !hazards_is_exposed(thread) && task_files_find_run_state(tracer, thread) == THREAD_PREEMPTED)
    return MET_LATE;
  if ((int)stat->cpu == sched_getcpu())
    return stat->is_running ? visits_meet(tracer, thread) : NOT_MET;
  return task_files_may_be_on_cpu(thread) ? MET_ON_OTHER_CPU : NOT_MET;
}

static void sample_running(struct tracer *tracer, struct traced_thread *thread,
                           const struct proc_stat *stat) {
  enum meeting meeting = may_stop(thread, stat) ? meet(tracer, thread, stat) : NOT_MET;
  if (!meeting) return;
  if (!thread->was_sampled) unseen_time_claim(tracer, thread);
  if (meeting == MET_ON_OTHER_CPU) programs_follow(tracer, thread, stat, MAPPINGS_BEFORE_STOP);
  if (meeting == MET_ON_OTHER_CPU || weights_is_due(tracer, thread)) stop(tracer, thread, meeting);
}

void sampling_visit(struct tracer *tracer) {
  bool are_few = tracer->visits.threads.count <= FEW_THREADS;
  uint32_t cpu = sched_getcpu();
  VECTOR_EACH (each, &tracer->visits.threads) {
    struct traced_thread *thread = *each;
    struct proc_stat stat;
    if (!are_few && thread->cpu != cpu) continue;
    if (weights_read_time(tracer, thread) &&
        (weights_is_due(tracer, thread) || !thread->was_sampled) &&
        task_files_read_stat(tracer, thread, &stat) && stat.is_running && stat.cpu == cpu)
      sample_running(tracer, thread, &stat);
  }
}

// For a thread that keeps using CPU time between our looks.
static void report_missed_time(struct tracer *tracer, struct traced_thread *thread,
                               const struct proc_stat *stat) {
  // An exposed thread has few chances, and its samples are far apart in any case.
  int patience = hazards_is_exposed(thread) ? MISSED_PERIODS * 10 : MISSED_PERIODS;
  if (hazards_is_resting(thread) || (int)++thread->owed.looks_since_paid < patience ||
      thread->stop.is_awaited || !weights_is_owed(tracer, thread, MISSED_PERIODS))
    return;
  struct reported_sample sample = {stat->cpu, .why_no_stack = STACK_MISSED};
  if (weights_take(tracer, thread, stat, NOT_MET, &sample)) copying_report(tracer, thread, sample);
}

static void look_at_blocked(struct tracer *tracer, struct traced_thread *thread) {
  thread->is_settled = thread->waits.opened_in_tick || !tracer->settings.takes_waiting;
  thread->was_sampled |= thread->is_settled && tracer->settings.takes_one_sample;
  if (thread->schedule.cpu_ns < thread->cpu_ns_when_blocked + 2 * tracer->settings.period_ns)
    visits_ask(tracer, thread);
  thread->cpu_ns_when_blocked = thread->schedule.cpu_ns;
}

// Returns whether the thread is blocked. A thread that has slept lately may be so again by now.
static bool look_for_wait(struct tracer *tracer, struct traced_thread *thread,
                          const struct proc_stat *stat) {
  bool may_be_blocked = !stat->is_running || thread->waits.unsettled_count;
  if (may_be_blocked && wait_sampling_try(tracer, thread, stat)) return true;
  return !stat->is_running;
}

static void sample_thread(struct tracer *tracer, struct traced_thread *thread,
                          const struct proc_stat *stat) {
  const struct tracer_settings *settings = &tracer->settings;
  bool is_blocked =
      settings->takes_waiting ? look_for_wait(tracer, thread, stat) : !stat->is_running;
  if (is_blocked) look_at_blocked(tracer, thread);
  // A thread that works in bursts may have begun the next by the time that we are ready.
  if (settings->takes_running &&
      ((!is_blocked && !thread->is_visited) || weights_is_owed(tracer, thread, OVERDUE_PERIODS)))
    sample_running(tracer, thread, stat);
  if (settings->takes_waiting && !is_blocked && may_stop(thread, stat) &&
      wait_sampling_wants_stop(tracer, thread))
    stop(tracer, thread, MET_IN_QUEUE);
  if (settings->takes_running) report_missed_time(tracer, thread, stat);
}

// Reads a thread's state, once in a tick. False if the thread needs nothing more in this tick.
static bool read_state(struct tracer *tracer, struct traced_thread *thread,
                       struct proc_stat *stat) {
  if (thread->looked_in_tick == tracer->tick ||
      (tracer->settings.takes_one_sample && thread->was_sampled))
    return false;
  thread->looked_in_tick = tracer->tick;
  task_files_make_room(tracer);
  weights_read_time(tracer, thread);
  return !thread->is_settled && task_files_read_stat(tracer, thread, stat) &&
         !thread->stop.is_awaited && thread->process->pid != tracer->joint_stop.pid;
}

static void look(struct tracer *tracer, struct traced_thread *thread, bool takes_samples) {
  struct proc_stat stat;
  if (!read_state(tracer, thread, &stat)) return;
  if (!takes_samples) return programs_announce(tracer, thread->process);
  if (tracer->settings.takes_waiting) waits_update(tracer, thread, &stat);
  if (programs_follow(tracer, thread, &stat, MAPPINGS_AT_TICK) || thread->process->serial)
    sample_thread(tracer, thread, &stat);
}

// The process's own clock shows whether any of its idle threads has run. It is read first, so that
// a thread which runs on can hide that only until the next tick.
static void look_at_many(struct tracer *tracer, struct traced_process *process) {
  int64_t unexplained_ns = (int64_t)(process->cpu_ns - process->ended_threads_ns);
  for (size_t i = 0; i < process->threads.count; i++) {
    struct traced_thread *thread = process->threads.items[i];
    if (!thread->is_settled || tracer->now_ns - thread->ran_at_ns < IDLE_AFTER_NS)
      look(tracer, thread, true);
    unexplained_ns -= (int64_t)thread->schedule.cpu_ns;
  }
  // One idle thread has its turn at each tick in any case.
  for (size_t i = 0; i < process->threads.count && (!i || unexplained_ns > 0); i++) {
    struct traced_thread *thread =
        process->threads.items[process->next_idle_thread++ % process->threads.count];
    unexplained_ns += (int64_t)thread->schedule.cpu_ns;
    look(tracer, thread, true);
    unexplained_ns -= (int64_t)thread->schedule.cpu_ns;
  }
  process->ended_threads_ns += MAX(unexplained_ns, 0);
}

// The clock takes no descriptor, and costs less than any file.
static bool is_idle(const struct tracer *tracer, struct traced_process *process) {
  uint64_t cpu_ns = clock_ns(process->cpu_clock);
  if (!cpu_ns) return false;  // It has been reaped.
  if (cpu_ns != process->cpu_ns) process->ran_at_ns = tracer->now_ns;
  process->cpu_ns = cpu_ns;
  if (tracer->now_ns - process->ran_at_ns < IDLE_AFTER_NS) return false;
  if (process->is_idle) return true;
  VECTOR_EACH (thread, &process->threads)
    if (!(*thread)->is_settled) return false;
  return process->threads.count;
}

static void report_leftover_if_ended(struct tracer *tracer, struct traced_process *process) {
  if (!process->threads.count || !process->serial) return;
  VECTOR_EACH (thread, &process->threads)
    if (!(*thread)->has_ended) return;
  const struct traced_thread *last = process->threads.items[process->threads.count - 1];
  struct reported_sample sample = {last->cpu, unseen_time_take_leftover(tracer, process),
                                   .why_no_stack = STACK_MISSED};
  if (sample.running_periods) copying_report(tracer, last, sample);
}

// Each stop may find new tasks, so the lists grow meanwhile.
void sampling_tick(struct tracer *tracer, bool takes_samples) {
  tracer->tick++;
  tasks_find_new(tracer);
  for (size_t i = 0, count = tracer->processes.count; i < count; i++) {
    struct traced_process *process = tracer->processes.items[i];
    if (process->is_released) {
      handover_forget_if_free(tracer, process);
      continue;
    }
    process->is_idle = is_idle(tracer, process);
    if (process->is_idle) continue;
    if (process->threads.count > FEW_THREADS && takes_samples) {
      look_at_many(tracer, process);
    } else {
      for (size_t j = 0; j < process->threads.count; j++)
        look(tracer, process->threads.items[j], takes_samples);
    }
    if (tracer->settings.takes_running && !tracer->settings.takes_one_sample && !process->handover)
      report_leftover_if_ended(tracer, process);
  }
  tasks_sweep(tracer);
  visits_choose_threads(tracer);
}

bool sampling_has_had_all(const struct tracer *tracer) {
  const struct traced_thread *thread;
  HASH_MAP_EACH (thread, &tracer->threads)
    if (!thread->was_sampled) return false;
  return true;
}
