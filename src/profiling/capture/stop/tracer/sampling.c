#include "src/profiling/capture/stop/tracer/sampling.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/profiling/capture/stop/trace_access.h"
#include "src/profiling/capture/stop/tracer/copying.h"
#include "src/profiling/capture/stop/tracer/programs.h"
#include "src/profiling/capture/stop/tracer/tasks.h"

#define MAX_UNSENT_BYTES (32 * MIB)
#define IDLE_AFTER_NS (200 * NS_PER_MS)
// An exec that begins while we trace a thread loses its set-uid rights, and most come this early.
#define YOUNG_FORK_NS (2 * NS_PER_MS)
// A parent's count of its children's time rises in such steps.
#define REAPED_STEP_NS (20 * NS_PER_MS)
enum { FEW_THREADS = 16, MAX_PERIODS = 4096, PATIENT_PERIODS = 8 };

static bool is_same(struct schedule one, struct schedule other) {
  return one.cpu_ns == other.cpu_ns && one.turns == other.turns;
}

// Returns whether it has run since the last look.
static bool read_time(struct tracer *tracer, struct traced_thread *thread) {
  struct schedule now, *old = &thread->schedule;
  if (!tasks_read_schedule(tracer, thread, &now) || is_same(now, *old)) return false;
  int64_t cpu_ns = (int64_t)(now.cpu_ns - MIN(old->cpu_ns, now.cpu_ns));
  thread->owed_cpu_ns += cpu_ns;
  tracer->claimed_cpu_ns += cpu_ns;
  thread->owed_queued_ns += (int64_t)(now.queued_ns - MIN(old->queued_ns, now.queued_ns));
  thread->ran_at_ns = tracer->now_ns;
  *old = now;
  return true;
}

static uint32_t take_periods(const struct tracer *tracer, int64_t *owed_ns, int64_t at_most) {
  int64_t period_ns = (int64_t)tracer->settings.period_ns;
  int64_t periods = MIN(MAX(*owed_ns + period_ns / 2, 0) / period_ns, at_most);
  *owed_ns -= periods * period_ns;
  return periods;
}

// Most short tasks end before we meet them running. Those that we do meet stand for the others too.
static void claim_unseen_time(struct tracer *tracer, struct traced_thread *thread) {
  // The threads that this tick has yet to look at keep their own time, which is much if we are
  // late.
  if (tracer->claimed_in_tick != tracer->tick) {
    struct traced_thread *other;
    HASH_MAP_EACH (other, &tracer->threads)
      if (!other->is_settled && other->looked_in_tick != tracer->tick) read_time(tracer, other);
  }
  tracer->claimed_in_tick = tracer->tick;
  int64_t unclaimed_ns = (int64_t)tasks_read_total_cpu_ns(tracer) - tracer->claimed_cpu_ns;
  int64_t slack_ns =
      (int64_t)(REAPED_STEP_NS * tracer->processes.count + 4 * tracer->settings.period_ns);
  // Nobody has the time of a child whose parent ignores SIGCHLD.
  tracer->claimed_cpu_ns += MIN(unclaimed_ns + 10 * slack_ns, 0);
  int64_t claim_ns = MAX(MIN(unclaimed_ns, slack_ns), 0);
  thread->owed_cpu_ns += claim_ns;
  tracer->claimed_cpu_ns += claim_ns;
}

// False if the sample would stand for no time.
static bool weigh(struct tracer *tracer, struct traced_thread *thread,
                  struct reported_sample *sample) {
  if (tracer->settings.takes_one_sample) {
    sample->running_periods = !thread->was_sampled;  // Mending a call stops it again.
  } else if (tracer->settings.takes_waiting) {
    uint32_t periods = take_periods(tracer, &thread->owed_runnable_ns, MAX_PERIODS);
    sample->queued_periods = take_periods(tracer, &thread->owed_queued_ns, periods);
    sample->running_periods = periods - sample->queued_periods;
  } else {
    sample->running_periods = take_periods(tracer, &thread->owed_cpu_ns, MAX_PERIODS);
  }
  uint32_t periods = sample->running_periods + sample->queued_periods;
  thread->was_sampled |= periods;
  if (tracer->reports.size < MAX_UNSENT_BYTES) return periods;
  tracer->lost_periods += periods;
  return false;
}

static void note(struct tracer *tracer, const char *text) {
  tracer_report_text(tracer, (struct tracer_report){.kind = REPORT_NOTE}, text);
}

static void note_refusal(struct tracer *tracer, struct traced_thread *thread) {
  struct error cause;
  AUTO_BUFFER struct buffer text = {0};
  if (thread->process->was_refused) return;
  thread->process->was_refused = true;
  trace_access_explain(thread->tid, &cause);
  note(tracer, buffer_format(&text, "%s has no stacks, since %s", thread->name, cause.message));
}

static void warn_if_set_id(struct tracer *tracer, const struct traced_thread *thread) {
  AUTO_BUFFER struct buffer text = {0};
  struct stat program;
  if (stat(buffer_format(&text, "/proc/%d/exe", thread->tid), &program) ||
      !(program.st_mode & (S_ISUID | S_ISGID)) || !geteuid())
    return;
  note(tracer,
       buffer_format(&text,
                     "%s is set-uid or set-gid, and runs without those rights, since a sample "
                     "fell on its start; run it again, or record with sudo",
                     thread->name));
}

static void end_wait(struct tracer *tracer, struct traced_thread *thread) {
  struct tracer_report report = {REPORT_RESUMED, .pid = thread->process->pid, thread->tid};
  if (thread->is_waiting) tracer_report(tracer, report, NULL);
  thread->is_waiting = thread->is_settled = false;
}

// A thread may end its work and block while our stop is on its way. The stop then wakes it for one
// more turn on a CPU, and finds it in a wait that has not used its CPU time.
static bool is_too_late(const struct tracer *tracer, const struct traced_thread *thread,
                        int64_t call_result) {
  return !tracer->settings.takes_waiting && machine_is_interruption(call_result) &&
         (uint32_t)thread->schedule.turns - thread->sleeps - thread->preemptions > 1;
}

void sampling_on_stopped(struct tracer *tracer, struct traced_thread *thread,
                         const struct machine *machine, bool is_in_call) {
  struct proc_stat stat;
  uint64_t old_program = thread->process->serial;
  end_wait(tracer, thread);
  read_time(tracer, thread);
  thread->schedule_at_stop = thread->schedule;
  if (!tasks_read_stat(tracer, thread, &stat) || !programs_follow(tracer, thread, &stat, true))
    return;
  if (old_program != thread->process->serial) warn_if_set_id(tracer, thread);
  struct reported_sample sample = {stat.cpu, .is_in_call = is_in_call,
                                   .is_32_bit = machine->is_32_bit};
  thread->thread_pointer = machine->thread_pointer;
  if (is_in_call && is_too_late(tracer, thread, machine_result(machine))) return;
  thread->cpu_ns_at_sample = thread->schedule.cpu_ns;
  machine_take_registers(machine, &sample.registers);
  if (weigh(tracer, thread, &sample)) copying_report(tracer, thread, sample);
}

static void sample_running(struct tracer *tracer, struct traced_thread *thread,
                           struct proc_stat *stat, bool was_blocked) {
  const struct tracer_settings *settings = &tracer->settings;
  thread->owed_runnable_ns += (int64_t)tracer->interval_ns;
  // One that has waited for a CPU since its last stop is where it was then.
  bool has_moved = !is_same(thread->schedule, thread->schedule_at_stop);
  if (thread->is_stopping || !has_moved || hash_map_get(&tracer->cut_calls, thread->tid) ||
      (stat->is_fork && thread->tid == thread->process->pid &&
       thread->schedule.cpu_ns < YOUNG_FORK_NS))
    return;
  if (!thread->was_sampled && !settings->takes_waiting) claim_unseen_time(tracer, thread);
  // This shortens the stop, but one that works in short bursts would be asleep again by then.
  if (!was_blocked) programs_follow(tracer, thread, stat, true);
  // It would be found in its wait, which is not where its CPU time goes. And if it was woken in
  // vain, the wait's time-out would start anew.
  if (!settings->takes_waiting && tasks_is_just_woken(tracer, thread)) return;
  // The less time passes between this look and the stop, the younger is a wait that it cuts.
  if (!tasks_read_stat(tracer, thread, stat) || !stat->is_running ||
      stops_request(tracer, thread) || errno != EPERM)
    return;
  // The kernel also refuses a thread that is exiting.
  if (!tasks_read_stat(tracer, thread, stat) || !stat->has_program) return;
  struct reported_sample sample = {stat->cpu, .is_refused = true};
  note_refusal(tracer, thread);
  if (weigh(tracer, thread, &sample)) copying_report(tracer, thread, sample);
}

static bool is_epoll(long call) {
#ifdef SYS_epoll_wait
  if (call == SYS_epoll_wait) return true;
#endif
  return call == SYS_epoll_pwait || call == SYS_epoll_pwait2;
}

// False if it ran meanwhile, so that the copy may mix two moments.
static bool sample_blocked(struct tracer *tracer, struct traced_thread *thread,
                           const struct proc_stat *stat) {
  struct reported_sample sample = {stat->cpu, .missed_wait_ns = thread->missed_wait_ns,
                                   .begins_wait = true, .is_in_call = true};
  struct registers *registers = &sample.registers;
  if (!programs_follow(tracer, thread, stat, true) || tracer->reports.size >= MAX_UNSENT_BYTES)
    return false;
  if (file_read(&tracer->scratch, KIB, "/proc/%d/syscall", thread->tid)) {
    uint64_t sp, pc;
    if (!proc_parse_blocked_place((const char *)tracer->scratch.data, &sp, &pc)) return false;
    registers_set(registers, REGISTER_SP, sp);
    registers_set(registers, REGISTER_PC, pc);
    sample.is_32_bit = sp <= UINT32_MAX;
    thread->waits_in_epoll = is_epoll(strtol((const char *)tracer->scratch.data, NULL, 10));
  } else {
    if (errno != EPERM && errno != EACCES) return false;
    sample.is_refused = true;
    note_refusal(tracer, thread);
  }
  size_t offset = tracer->reports.size;
  copying_report(tracer, thread, sample);
  if (!read_time(tracer, thread) && !thread->has_ended)
    return thread->is_waiting = thread->was_sampled = true;
  copying_undo(tracer, offset);
  return false;
}

// For a blocked thread that keeps using CPU time between our looks.
static void report_missed_time(struct tracer *tracer, struct traced_thread *thread,
                               const struct proc_stat *stat) {
  uint64_t missed_ns = thread->schedule.cpu_ns - thread->cpu_ns_at_sample;
  if (missed_ns < PATIENT_PERIODS * tracer->settings.period_ns) return;
  if (!thread->was_sampled) claim_unseen_time(tracer, thread);
  thread->cpu_ns_at_sample = thread->schedule.cpu_ns;
  struct reported_sample sample = {stat->cpu, .is_missed = true};
  if (weigh(tracer, thread, &sample)) copying_report(tracer, thread, sample);
}

static void look(struct tracer *tracer, struct traced_thread *thread, bool takes_samples) {
  const struct tracer_settings *settings = &tracer->settings;
  struct proc_stat stat;
  if (thread->looked_in_tick == tracer->tick || (settings->takes_one_sample && thread->was_sampled))
    return;
  thread->looked_in_tick = tracer->tick;
  if ((!read_time(tracer, thread) && thread->is_settled) ||
      !tasks_read_stat(tracer, thread, &stat) || !takes_samples)
    return;
  // An event loop may have been woken in vain, and a stop would start its time-out anew. It has one
  // place to wait in, so a wait that we have reported goes on.
  if (stat.is_running && settings->takes_waiting && thread->waits_in_epoll &&
      tasks_is_just_woken(tracer, thread)) {
    if (!thread->is_waiting) thread->missed_wait_ns += tracer->interval_ns;
    return;
  }
  bool was_blocked = thread->is_settled;
  end_wait(tracer, thread);
  if (!programs_follow(tracer, thread, &stat, false) && !thread->process->serial) return;
  if (stat.is_running) {
    if (settings->takes_running) sample_running(tracer, thread, &stat, was_blocked);
  } else if (!thread->is_stopping) {
    thread->is_settled = !settings->takes_waiting || sample_blocked(tracer, thread, &stat);
    thread->missed_wait_ns = thread->is_settled ? 0 : thread->missed_wait_ns + tracer->interval_ns;
    if (!settings->takes_waiting) report_missed_time(tracer, thread, &stat);
    if (thread->was_sampled) return;
    tracer->claimed_cpu_ns -= thread->owed_cpu_ns;
    thread->owed_cpu_ns = 0;
  }
}

// The process's own clock shows whether any of its idle threads has run. It is read first, so that
// a thread which runs on can hide that only until the next tick.
static void look_at_many(struct tracer *tracer, struct traced_process *process) {
  int64_t unexplained_ns = (int64_t)(clock_ns(process->cpu_clock) - process->ended_threads_ns);
  VECTOR_EACH (each, &process->threads) {
    struct traced_thread *thread = *each;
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

void sampling_tick(struct tracer *tracer, bool takes_samples) {
  tracer->tick++;
  tasks_find_new(tracer);
  VECTOR_EACH (each, &tracer->processes) {
    struct traced_process *process = *each;
    if (process->threads.count > FEW_THREADS && takes_samples) {
      look_at_many(tracer, process);
    } else {
      VECTOR_EACH (thread, &process->threads) look(tracer, *thread, takes_samples);
    }
  }
  tasks_sweep(tracer);
}

void sampling_begin(struct tracer *tracer) {
  struct traced_thread *thread;
  HASH_MAP_EACH (thread, &tracer->threads) {
    tasks_read_schedule(tracer, thread, &thread->schedule);
    thread->cpu_ns_at_sample = thread->schedule.cpu_ns;
  }
  tracer->claimed_cpu_ns = (int64_t)tasks_read_total_cpu_ns(tracer);
}

bool sampling_has_had_all(const struct tracer *tracer) {
  const struct traced_thread *thread;
  HASH_MAP_EACH (thread, &tracer->threads)
    if (!thread->was_sampled) return false;
  return true;
}
