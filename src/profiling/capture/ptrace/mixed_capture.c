#include "src/profiling/capture/ptrace/mixed_capture.h"

#include "src/profiling/capture/ptrace/stop_capture.h"
#include "src/profiling/capture/ptrace/trace_access.h"
#include "src/profiling/runtimes/runtimes.h"

// A debugger may leave again.
enum { RETRY_MS = 1000 };

// A process whose runtime has a copier.
struct handed_process {
  pid_t pid;
  uint32_t runtime;
  enum { HELD_BACK, OFFERED, STOPPED, REFUSED } state;
  uint64_t number;  // Of its last offer. Answers to an earlier one are of another program.
  uint64_t refused_at_ms;
  bool was_counted;
  // Perf's samples that were dropped, less the tracer's. The last of them was on this CPU.
  int64_t unpaid_periods;
  uint32_t cpu;
};

// The running totals of a CPU's clock.
struct cpu_count {
  uint64_t of_events;  // As perf last gave it.
  uint64_t total;      // Of the samples that were passed on.
};

struct mixed_capture {
  struct capture base;
  struct capture *events;
  struct capture *stopping;  // Null until it is needed.
  struct capture_sink events_sink;
  struct tracer_listener listener;
  struct capture_config config;  // Of `stopping`.
  struct mixed_plan *plan;
  uv_loop_t *loop;
  struct trace_notes *notes;
  struct hash_map processes;
  VECTOR(struct cpu_count) cpus;
  uint64_t period_ns;  // Of the events. Zero for waits alone.
  uint64_t offers;
  int64_t unpaid_periods;   // Of processes that are no longer stopped.
  uint64_t noted_refusals;  // A bit for each runtime.
  struct error obstacle;    // Why no process can be stopped. Empty unless that is known.
  bool are_targets_known;
  bool has_ended;
};

#define FROM_SINK(sink) CONTAINER_OF(sink, struct mixed_capture, events_sink)
#define FROM_LISTENER(given) CONTAINER_OF(given, struct mixed_capture, listener)
#define CALL(capture, operation, ...) (capture)->operations->operation(capture, ##__VA_ARGS__)
#define PASS_ON(mixed, operation, ...) \
  (mixed)->base.sink->operation((mixed)->base.sink, ##__VA_ARGS__)

static struct handed_process *find_stopped(const struct mixed_capture *mixed, pid_t pid) {
  struct handed_process *process = hash_map_get(&mixed->processes, pid);
  return process && process->state == STOPPED ? process : NULL;
}

static void add_periods(struct mixed_capture *mixed, struct sample sample, int64_t periods) {
  if (!VECTOR_RESERVE(&mixed->cpus, sample.cpu + (size_t)1)) return;
  uint64_t *total = &mixed->cpus.items[sample.cpu].total;
  sample.counts = total;
  for (int64_t i = 0; i < periods; i++) {
    *total += mixed->period_ns;
    PASS_ON(mixed, on_sample, &sample);
  }
}

// The time that a process has run since its last stop goes to a marker. The tracer rounds, and
// pays in advance, so what is less than a stop's worth is left to even out with other processes.
static void settle(struct mixed_capture *mixed, struct handed_process *process, uint64_t time_ns) {
  int64_t per_stop = mixed->plan->samples_per_stop;
  mixed->unpaid_periods = MAX(mixed->unpaid_periods + process->unpaid_periods, -per_stop);
  process->unpaid_periods = 0;
  if (process->state != STOPPED || mixed->unpaid_periods < per_stop) return;
  add_periods(mixed,
              (struct sample){time_ns, time_ns + clock_real_time_offset_ns(mixed->config.clock),
                              process->pid, process->pid, process->cpu, CPU_MODE_USER,
                              .why_no_stack = STACK_MISSED},
              mixed->unpaid_periods);
  mixed->unpaid_periods = 0;
}

static void end_wait(struct mixed_capture *mixed, pid_t pid, pid_t tid, uint64_t time_ns) {
  if (capture_config_has_waits(&mixed->config))
    PASS_ON(mixed, on_change, &(struct task_change){TASK_RESUMED, time_ns, .pid = pid, tid});
}

// Perf's copy samples the process again.
static void take_back(struct mixed_capture *mixed, struct handed_process *process,
                      uint64_t time_ns) {
  settle(mixed, process, time_ns);
  if (process->state == OFFERED || process->state == STOPPED)
    stop_capture_release(mixed->stopping, process->pid);
  process->state = REFUSED;
  process->refused_at_ms = uv_now(mixed->loop);
}

static void forget(struct mixed_capture *mixed, pid_t pid, uint64_t time_ns) {
  AUTO_FREE struct handed_process *process = hash_map_remove(&mixed->processes, pid);
  if (process && process->state == STOPPED) end_wait(mixed, pid, pid, time_ns);
  if (process) take_back(mixed, process, time_ns);
}

static void refuse(struct mixed_capture *mixed, struct handed_process *process, uint64_t time_ns,
                   const char *cause) {
  take_back(mixed, process, time_ns);
  if (mixed->noted_refusals >> process->runtime & 1) return;
  mixed->noted_refusals |= UINT64_C(1) << process->runtime;
  trace_notes_say(mixed->notes,
                  "stacks of process %d have a marker in place of their %s frames, since those "
                  "need BPF or the right to stop it, and %s",
                  process->pid, runtimes_get(process->runtime)->language, cause);
}

static void count_as_stopped(struct mixed_capture *mixed, struct handed_process *process) {
  AUTO_BUFFER struct buffer text = {0};
  mixed->plan->stopped_processes += !process->was_counted;
  process->was_counted = true;
  if (mixed->plan->stopped_runtimes >> process->runtime & 1) return;
  mixed->plan->stopped_runtimes |= UINT64_C(1) << process->runtime;
  trace_notes_figures(
      mixed->notes,
      buffer_format(&text, "capture: stop, for %s", runtimes_get(process->runtime)->language), NULL,
      0);
}

// The tracer begins its own wait for each thread that is blocked.
static void on_answer(struct tracer_listener *listener, const struct tracer_report *report) {
  struct mixed_capture *mixed = FROM_LISTENER(listener);
  struct handed_process *process = hash_map_get(&mixed->processes, report->pid);
  if (!process || process->number != report->handover || process->state == REFUSED) return;
  if (report->kind == REPORT_REFUSED)
    return refuse(mixed, process, report->time_ns, (const char *)(report + 1));
  if (report->kind == REPORT_FORGOTTEN) return forget(mixed, report->pid, report->time_ns);
  process->state = STOPPED;
  count_as_stopped(mixed, process);
  end_wait(mixed, report->pid, report->tid, report->time_ns);
}

static enum sample_verdict on_stop(struct capture_sink *sink, struct sample *sample) {
  struct mixed_capture *mixed = FROM_LISTENER((struct tracer_listener *)sink);
  struct handed_process *process = find_stopped(mixed, sample->pid);
  int64_t per_stop = mixed->plan->samples_per_stop;
  struct error cause;
  if (!process) return SAMPLE_UNWANTED;
  if (sample->why_no_stack == STACK_REFUSED) {
    trace_access_explain(sample->tid, &cause);
    refuse(mixed, process, sample->time_ns, cause.message);
  } else if (sample->begins_wait) {
    PASS_ON(mixed, on_sample, sample);
  } else {
    // Perf's copy may leave out the kernel's time, which must not pile up as credit.
    process->unpaid_periods = MAX(process->unpaid_periods - per_stop, -2 * per_stop);
    add_periods(mixed, *sample, per_stop);
  }
  return SAMPLE_WANTED;
}

// A thread that runs an exec takes its process's id, and only the tracer sees its own id end.
static void on_tracer_change(struct capture_sink *sink, const struct task_change *change) {
  struct mixed_capture *mixed = FROM_LISTENER((struct tracer_listener *)sink);
  const struct handed_process *process = hash_map_get(&mixed->processes, change->pid);
  if (change->kind == TASK_RESUMED &&
      (process ? process->state == STOPPED : change->tid != change->pid))
    PASS_ON(mixed, on_change, change);
}

static bool on_lost_stops(struct capture_sink *sink, uint32_t cpu, uint64_t count) {
  struct mixed_capture *mixed = FROM_LISTENER((struct tracer_listener *)sink);
  return PASS_ON(mixed, on_lost_samples, cpu, count * mixed->plan->samples_per_stop);
}

static void on_reports_waiting(struct capture_sink *sink, bool is_due UNUSED) {
  CALL(FROM_LISTENER((struct tracer_listener *)sink)->events, read);
}

static void on_tracer_death(struct capture_sink *sink) {
  struct mixed_capture *mixed = FROM_LISTENER((struct tracer_listener *)sink);
  struct handed_process *process;
  error_set(&mixed->obstacle, "the process that stops it, named tracer, was killed");
  HASH_MAP_EACH (process, &mixed->processes)
    refuse(mixed, process, mixed->events->read_until_ns, mixed->obstacle.message);
}

static void catch_up(struct mixed_capture *mixed, uint64_t time_ns) {
  if (mixed->stopping) stop_capture_read_until(mixed->stopping, time_ns);
}

static enum sample_verdict on_sample(struct capture_sink *sink, struct sample *sample) {
  struct mixed_capture *mixed = FROM_SINK(sink);
  catch_up(mixed, sample->time_ns);
  if (!VECTOR_RESERVE(&mixed->cpus, sample->cpu + (size_t)1)) return SAMPLE_UNWANTED;
  struct cpu_count *count = &mixed->cpus.items[sample->cpu];
  struct handed_process *process = find_stopped(mixed, sample->pid);
  if (!sample->begins_wait) {
    if (!process) count->total += sample->counts[0] - MIN(count->of_events, sample->counts[0]);
    count->of_events = sample->counts[0];
  }
  if (process) {
    process->unpaid_periods += !sample->begins_wait;
    process->cpu = sample->cpu;
    return SAMPLE_WANTED;
  }
  sample->counts = &count->total;
  sample->copies_runtimes = true;  // So that frames which are missing get their marker.
  return PASS_ON(mixed, on_sample, sample);
}

static void on_change(struct capture_sink *sink, const struct task_change *change) {
  struct mixed_capture *mixed = FROM_SINK(sink);
  catch_up(mixed, change->time_ns);
  struct handed_process *process = find_stopped(mixed, change->pid);
  if (process && change->kind >= TASK_PREEMPTED) return;
  if (process && change->kind == TASK_EXITED && change->tid == change->pid)
    settle(mixed, process, change->time_ns);
  if (change->kind == TASK_RAN_EXEC || (change->kind == TASK_FORKED && change->tid == change->pid))
    forget(mixed, change->pid, change->time_ns);
  PASS_ON(mixed, on_change, change);
  sink->wanted_changes = mixed->base.sink->wanted_changes;
}

static bool on_lost_samples(struct capture_sink *sink, uint32_t cpu, uint64_t count) {
  return PASS_ON(FROM_SINK(sink), on_lost_samples, cpu, count);
}

static void on_lost_changes(struct capture_sink *sink) {
  PASS_ON(FROM_SINK(sink), on_lost_changes);
}

static void on_pass(struct capture_sink *sink, bool is_due) {
  struct mixed_capture *mixed = FROM_SINK(sink);
  catch_up(mixed, mixed->events->read_until_ns);
  mixed->base.reading_since_ms = 0;
  if (!mixed->stopping || !stop_capture_awaits_flush(mixed->stopping))
    PASS_ON(mixed, on_pass, is_due);
}

static bool start_tracer(struct mixed_capture *mixed) {
  if (!mixed->stopping && !*mixed->obstacle.message) {
    mixed->stopping = stop_capture_open_beside(&mixed->config, &mixed->listener, mixed->loop,
                                               mixed->notes, &mixed->obstacle);
  }
  return !*mixed->obstacle.message;
}

static void offer(struct mixed_capture *mixed, struct handed_process *process) {
  if (!start_tracer(mixed)) return refuse(mixed, process, 0, mixed->obstacle.message);
  process->state = OFFERED;
  process->number = ++mixed->offers;
  stop_capture_hand_over(mixed->stopping, process->pid, process->number);
}

static void on_runtime_process(struct capture *capture, pid_t pid, uint32_t runtime) {
  struct mixed_capture *mixed = (struct mixed_capture *)capture;
  struct handed_process *process = hash_map_get(&mixed->processes, pid);
  if (mixed->has_ended || (process && (process->state != REFUSED ||
                                       uv_now(mixed->loop) < process->refused_at_ms + RETRY_MS)))
    return;
  if (!process) {
    hash_map_put_copy(&mixed->processes, pid, &(struct handed_process){pid, .runtime = runtime},
                      sizeof *process);
    process = hash_map_get(&mixed->processes, pid);
  }
  if (process && mixed->are_targets_known) offer(mixed, process);
}

// Until now, the instance was adding the waits of threads that were blocked before the start.
static void on_targets_known(struct capture *capture) {
  struct mixed_capture *mixed = (struct mixed_capture *)capture;
  struct handed_process *process;
  mixed->are_targets_known = true;
  HASH_MAP_EACH (process, &mixed->processes) offer(mixed, process);
}

static void learn_runtimes(struct capture *capture, const struct runtime_findings *findings) {
  struct mixed_capture *mixed = (struct mixed_capture *)capture;
  CALL(mixed->events, learn_runtimes,
       &(struct runtime_findings){.needs_prompt_read = findings->needs_prompt_read});
  if (findings->found.count && !mixed->has_ended && start_tracer(mixed))
    CALL(mixed->stopping, learn_runtimes, findings);
}

// The tracer gets ready while the runtime's file is being read.
static void expect_runtime(struct capture *capture, uint32_t runtime UNUSED) {
  struct mixed_capture *mixed = (struct mixed_capture *)capture;
  if (!mixed->has_ended) start_tracer(mixed);
}

static void start(struct capture *capture) {
  CALL(((struct mixed_capture *)capture)->events, start);
}

static void read_now(struct capture *capture) {
  struct mixed_capture *mixed = (struct mixed_capture *)capture;
  mixed->events->is_out_of_time = capture->is_out_of_time;
  if (mixed->stopping) {
    mixed->stopping->is_out_of_time = capture->is_out_of_time;
    CALL(mixed->stopping, read);
  }
  CALL(mixed->events, read);
}

static void flush(struct capture *capture) {
  struct capture *events = ((struct mixed_capture *)capture)->events;
  CALL(events, flush);
  capture->losses = events->losses;
}

static bool look_ahead(struct capture *capture, pid_t pid, struct address_space **space) {
  return CALL(((struct mixed_capture *)capture)->events, look_ahead, pid, space);
}

// The tracer knows nothing of a process that it has not taken, so its exit may have left an entry.
static bool drop_if_gone(void *value, void *context UNUSED) {
  struct handed_process *process = value;
  if (process->state == STOPPED || getpgid(process->pid) >= 0) return false;
  free(process);
  return true;
}

static void upkeep(struct capture *capture) {
  struct mixed_capture *mixed = (struct mixed_capture *)capture;
  CALL(mixed->events, upkeep);
  capture->reading_since_ms = mixed->events->reading_since_ms;
  hash_map_remove_if(&mixed->processes, drop_if_gone, NULL);
}

static void end_sampling(struct capture *capture) {
  struct mixed_capture *mixed = (struct mixed_capture *)capture;
  mixed->has_ended = true;
  CALL(mixed->events, end_sampling);
  if (mixed->stopping) CALL(mixed->stopping, end_sampling);
}

static void close_capture(struct capture *capture) {
  struct mixed_capture *mixed = (struct mixed_capture *)capture;
  CALL(mixed->events, close);
  if (mixed->stopping) CALL(mixed->stopping, close);
  hash_map_free_all(&mixed->processes);
  VECTOR_FREE(&mixed->cpus);
  free(mixed);
}

struct capture *mixed_capture_create(struct capture *events, const struct capture_config *config,
                                     struct mixed_plan *plan, uv_loop_t *loop,
                                     struct trace_notes *notes) {
  static const struct capture_operations operations = {
      start,          on_targets_known,   read_now, flush,        look_ahead,
      NULL,           learn_runtimes,     upkeep,   end_sampling, close_capture,
      expect_runtime, on_runtime_process, NULL};
  struct mixed_capture *mixed = malloc(sizeof *mixed);
  if (!mixed) return NULL;
  *mixed = (struct mixed_capture){
      {&operations, .sink = events->sink},
      events,
      .events_sink = {on_sample, .on_change = on_change, .on_lost_samples = on_lost_samples,
                      on_lost_changes, on_pass},
      {{on_stop, .on_change = on_tracer_change, .on_lost_samples = on_lost_stops,
        .on_pass = on_reports_waiting, on_tracer_death},
       on_answer},
      *config,
      plan,
      loop,
      notes,
      .period_ns = config->off_cpu ? 0 : capture_config_period_ns(config)};
  mixed->config.frequency = config->off_cpu ? STOP_DEFAULT_FREQUENCY : 0;
  mixed->config.period = mixed->period_ns * plan->samples_per_stop;
  events->sink = &mixed->events_sink;
  return &mixed->base;
}
