#include "src/profiling/capture/stop/tracer/sampling.h"

#include <errno.h>

#include "src/base/file.h"
#include "src/profiling/capture/stop/trace_access.h"
#include "src/profiling/capture/stop/tracer/copying.h"
#include "src/profiling/capture/stop/tracer/hazards.h"
#include "src/profiling/capture/stop/tracer/programs.h"
#include "src/profiling/capture/stop/tracer/task_files.h"
#include "src/profiling/capture/stop/tracer/tasks.h"
#include "src/profiling/capture/stop/tracer/visits.h"
#include "src/profiling/capture/stop/tracer/waits.h"
#include "src/profiling/capture/stop/tracer/weights.h"

enum {
  FEW_THREADS = 16,
  // After so many periods without a sample, a thread is stopped wherever we meet it. After the
  // second number, we give up, and its time goes to a marker.
  OVERDUE_PERIODS = 6,
  MISSED_PERIODS = 20,
  MISSED_WAITS = 8,  // In a row, which each ended while we copied the stack.
};

static void note_refusal(struct tracer *tracer, struct traced_thread *thread) {
  struct error cause;
  AUTO_BUFFER struct buffer text = {0};
  if (thread->process->was_refused) return;
  thread->process->was_refused = true;
  trace_access_explain(thread->tid, &cause);
  tracer_report_text(
      tracer, (struct tracer_report){.kind = REPORT_NOTE},
      buffer_format(&text, "%s has no stacks, since %s", thread->name, cause.message));
}

// A thread may end its work and block while our stop is on its way. The stop then wakes it for one
// more turn on a CPU, and finds it in a wait that has not used its CPU time.
static bool is_too_late(const struct tracer *tracer, const struct traced_thread *thread,
                        int64_t call_result) {
  uint64_t turns = thread->schedule.turns - thread->stop.schedule_when_asked.turns;
  return !tracer->settings.takes_one_sample && machine_is_interruption(call_result) &&
         turns > (thread->stop.meeting != MET_FROM_AFAR);
}

static void sample_registers(struct tracer *tracer, struct traced_thread *thread,
                             const struct machine *machine, bool is_in_call) {
  struct proc_stat stat;
  if (!task_files_read_stat(tracer, thread, &stat) ||
      !programs_follow(tracer, thread, &stat, MAPPINGS_IN_HASTE))
    return;
  struct reported_sample sample = {stat.cpu, .is_in_call = is_in_call,
                                   .is_32_bit = machine->is_32_bit};
  thread->thread_pointer = machine->thread_pointer;
  machine_take_registers(machine, &sample.registers);
  if (weights_take(tracer, thread, &stat, thread->stop.meeting, &sample))
    copying_report(tracer, thread, sample);
}

void sampling_on_stopped(struct tracer *tracer, struct traced_thread *thread,
                         const struct machine *machine, bool is_in_call) {
  weights_read_time(tracer, thread);
  if (is_in_call) visits_ask(tracer, thread);
  if (thread->stop.meeting && !(is_in_call && is_too_late(tracer, thread, machine_result(machine))))
    sample_registers(tracer, thread, machine, is_in_call);
}

static void sample_refused(struct tracer *tracer, struct traced_thread *thread) {
  struct proc_stat stat;
  // The kernel also refuses a thread that is exiting.
  if (!task_files_read_stat(tracer, thread, &stat) || !stat.has_program) return;
  struct reported_sample sample = {stat.cpu, .is_refused = true};
  note_refusal(tracer, thread);
  if (weights_take(tracer, thread, &stat, NOT_MET, &sample)) copying_report(tracer, thread, sample);
}

// The less time passes between the last look and the stop, the younger is a wait that it cuts. A
// task that has started since then may be a hazard.
static void stop(struct tracer *tracer, struct traced_thread *thread, enum meeting meeting) {
  enum { FRESH_NS = 20000 };
  const struct machine *known = stops_find_known_registers(tracer, thread);
  tasks_find_new(tracer);
  if (!known && !hazards_allow_stop(tracer, thread, meeting,
                                    tracer->settings.takes_one_sample ||
                                        weights_is_owed(tracer, thread, OVERDUE_PERIODS)))
    return;
  if (meeting == MET_FROM_AFAR && task_files_find_standing(tracer, thread) != THREAD_ON_CPU) return;
  if (known) {
    thread->stop.meeting = meeting;
    return sample_registers(tracer, thread, known, true);
  }
  uint64_t checked_at_ns = tracer_clock_ns(tracer);
  if (tasks_has_any_started(tracer) || tracer_clock_ns(tracer) > checked_at_ns + FRESH_NS) return;
  if (stops_request(tracer, thread, meeting)) {
    if (meeting != MET_FROM_AFAR) visits_make_way(tracer);
  } else if (errno == EPERM) {
    sample_refused(tracer, thread);
  }
}

// A thread that waits for a CPU is left alone, since the place where it lost that is no fair
// sample.
static void sample_running(struct tracer *tracer, struct traced_thread *thread,
                           const struct proc_stat *stat) {
  // A stop would cut a core dump short.
  if (thread->stop.is_awaited || stat->is_ending ||
      thread->schedule.cpu_ns < thread->stop.spared_until_cpu_ns)
    return;
  enum meeting meeting = NOT_MET;
  if (tracer->settings.takes_one_sample) {
    if (task_files_find_standing(tracer, thread) != THREAD_JUST_WOKEN) meeting = MET_LATE;
  } else if ((int)stat->cpu == sched_getcpu()) {
    meeting = visits_meet(tracer, thread);
  } else if (task_files_may_be_on_cpu(thread)) {
    meeting = MET_FROM_AFAR;
  }
  if (!meeting) return;
  if (!thread->was_sampled) weights_claim_unseen_time(tracer, thread);
  if (meeting == MET_FROM_AFAR) programs_follow(tracer, thread, stat, MAPPINGS_AT_LEISURE);
  if (meeting == MET_FROM_AFAR || weights_is_due(tracer, thread)) stop(tracer, thread, meeting);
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

// False if the thread is no longer blocked, or has ended.
static bool read_blocked_place(struct tracer *tracer, struct traced_thread *thread,
                               struct reported_sample *sample) {
  uint64_t sp, pc;
  if (!file_read(&tracer->scratch, KIB, "/proc/%d/syscall", thread->tid)) {
    sample->is_refused = errno == EPERM || errno == EACCES;
    if (sample->is_refused) note_refusal(tracer, thread);
    return sample->is_refused;
  }
  if (!proc_parse_blocked_place((const char *)tracer->scratch.data, &sp, &pc)) return false;
  registers_set(&sample->registers, REGISTER_SP, sp);
  registers_set(&sample->registers, REGISTER_PC, pc);
  sample->is_32_bit = sp <= UINT32_MAX;
  return true;
}

// False if it ran meanwhile, so that the copy may mix two moments.
static bool sample_blocked(struct tracer *tracer, struct traced_thread *thread,
                           const struct proc_stat *stat) {
  if (!programs_follow(tracer, thread, stat, MAPPINGS_IN_HASTE) || tracer_is_full(tracer))
    return false;
  weights_read_time(tracer, thread);
  struct reported_sample sample = {
      stat->cpu, .earlier_wait_ns = waits_find_earlier_ns(tracer, thread), .begins_wait = true,
      .is_in_call = true, .is_missed = thread->waits.failed_copies++ >= MISSED_WAITS};
  size_t offset = tracer->reports.size;
  if (!sample.is_missed && !read_blocked_place(tracer, thread, &sample)) return false;
  copying_report(tracer, thread, sample);
  if (!sample.is_missed && (weights_read_time(tracer, thread) || thread->has_ended)) {
    copying_undo(tracer, offset);
    return false;
  }
  waits_open(tracer, thread);
  if (sample.is_missed) waits_close(tracer, thread, 0);
  thread->was_sampled |= tracer->settings.takes_one_sample;
  return !sample.is_missed;
}

// For a thread that keeps using CPU time between our looks.
static void report_missed_time(struct tracer *tracer, struct traced_thread *thread,
                               const struct proc_stat *stat) {
  if (++thread->owed.looks_since_paid < MISSED_PERIODS || thread->stop.is_awaited ||
      !weights_is_owed(tracer, thread, MISSED_PERIODS))
    return;
  struct reported_sample sample = {stat->cpu, .is_missed = true};
  if (weights_take(tracer, thread, stat, NOT_MET, &sample)) copying_report(tracer, thread, sample);
}

static void look_at_blocked(struct tracer *tracer, struct traced_thread *thread,
                            const struct proc_stat *stat) {
  if (thread->stop.is_awaited) return;
  thread->is_settled = !tracer->settings.takes_waiting || sample_blocked(tracer, thread, stat);
  if (thread->ran_at_ns != tracer->now_ns && thread->needs_visits_until_cpu_ns) return;
  visits_ask(tracer, thread);
  thread->has_children = false;
}

static void look(struct tracer *tracer, struct traced_thread *thread, bool takes_samples) {
  const struct tracer_settings *settings = &tracer->settings;
  struct proc_stat stat;
  if (thread->looked_in_tick == tracer->tick || (settings->takes_one_sample && thread->was_sampled))
    return;
  thread->looked_in_tick = tracer->tick;
  task_files_make_room(tracer);
  weights_read_time(tracer, thread);
  if (thread->is_settled || !task_files_read_stat(tracer, thread, &stat) || !takes_samples) return;
  if (settings->takes_waiting && !thread->stop.is_awaited) waits_update(tracer, thread, &stat);
  if (!programs_follow(tracer, thread, &stat, MAPPINGS_AHEAD) && !thread->process->serial) return;
  if (!stat.is_running) {
    look_at_blocked(tracer, thread, &stat);
  } else if (settings->takes_running &&
             (!thread->is_visited || weights_is_owed(tracer, thread, OVERDUE_PERIODS))) {
    sample_running(tracer, thread, &stat);
  }
  if (settings->takes_running) report_missed_time(tracer, thread, &stat);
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
  // One of them has its turn at each tick in any case.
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
  if (cpu_ns != process->cpu_ns) process->ran_at_ns = tracer->now_ns;
  process->cpu_ns = cpu_ns;
  if (tracer->now_ns - process->ran_at_ns < IDLE_AFTER_NS) return false;
  VECTOR_EACH (thread, &process->threads)
    if (!(*thread)->is_settled) return false;
  return true;
}

// Each stop may find new tasks, so the lists grow meanwhile.
void sampling_tick(struct tracer *tracer, bool takes_samples) {
  tracer->tick++;
  tasks_find_new(tracer);
  for (size_t i = 0, count = tracer->processes.count; i < count; i++) {
    struct traced_process *process = tracer->processes.items[i];
    if (is_idle(tracer, process)) continue;
    if (process->threads.count > FEW_THREADS && takes_samples) {
      look_at_many(tracer, process);
    } else {
      for (size_t j = 0; j < process->threads.count; j++)
        look(tracer, process->threads.items[j], takes_samples);
    }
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
