#include "src/profiling/perf/instance.h"

#include <sys/resource.h>

#include "src/base/clock.h"
#include "src/base/handle.h"
#include "src/profiling/capture/perf/rss_trigger.h"
#include "src/profiling/perf/earlier_waits.h"
#include "src/profiling/perf/sample_writer.h"
#include "src/profiling/process/family.h"
#include "src/tracing/wire.h"

enum { UPKEEPS_PER_SWEEP = 10, MAX_LAG_MS = 1000 };

struct perf_instance {
  struct instance base;
  struct event_config *config;
  struct event_config parsed;  // The config, unless the host gave one.
  struct capture *capture;     // Null once it is closed.
  struct perf_outcome outcome;
  struct intake intake;
  struct earlier_waits waits;
  struct inspections inspections;
  struct sample_writer writer;
  bool has_lagged;
  bool has_searched;
  uint64_t searched_after_batches;
  pid_vector traced_pids;
  uint64_t ended_at_ns;  // When sampling did, on the config's clock.
  uint64_t part_ends_at_ns;
  uint64_t figures[MAX_TRACE_FIGURES];          // As last written, but from the very start.
  uint64_t earlier_figures[MAX_TRACE_FIGURES];  // Of the parts that have ended.
  uint64_t upkeeps;
  uv_timer_t *scan;
  uv_timer_t *expiry;
};

const struct perf_outcome *perf_instance_outcome(const struct instance *instance) {
  return &((const struct perf_instance *)instance)->outcome;
}

static void read_capture(struct instance *instance) {
  struct capture *capture = ((struct perf_instance *)instance)->capture;
  capture->operations->read(capture);
}

// A process may have forked before its runtime was found.
static void learn_runtimes(struct perf_instance *perf, const struct runtime_findings *findings) {
  const struct process *process;
  runtime_search_learn(&perf->intake.runtimes, findings);
  // A runtime's file may have an unusual name, and then its process's memory is not held yet.
  VECTOR_EACH (found, &findings->found) {
    struct process *holder = hash_map_get(&perf->intake.processes.processes, found->pid);
    if (holder && found->was_sampled) holder->was_searched = false;
  }
  perf->capture->operations->learn_runtimes(perf->capture, findings);
  if (!findings->found.count || !perf->capture->operations->on_runtime_process) return;
  HASH_MAP_EACH (process, &perf->intake.processes.processes)
    runtime_search_announce(&perf->intake.runtimes, process);
}

static void write_batch(struct instance *instance, const struct unwind_batch *batch) {
  struct perf_instance *perf = (struct perf_instance *)instance;
  if (perf->capture) learn_runtimes(perf, &batch->findings);
  sample_writer_write_batch(&perf->writer, batch);
  if (perf->capture) inspections_learn(&perf->inspections, &batch->findings);
}

static void write_totals(struct instance *instance, bool is_last) {
  struct perf_instance *perf = (struct perf_instance *)instance;
  if (is_last) {
    perf->outcome.had_descendants = perf->intake.processes.has_had_descendants;
    perf->outcome.has_live_descendants =
        process_table_has_live_descendants(&perf->intake.processes);
    wait_writer_end_all(&perf->writer.waits, perf->ended_at_ns);
  }
  if (perf->capture) perf->outcome.losses = perf->capture->losses;
  struct trace_figure figures[] = {
      {"read", instance->totals.read},
      {"written", instance->totals.written},
      {"skipped", instance->totals.skipped},
      {"out_of_scope", instance->totals.out_of_scope},
      {"lost_by_kernel", instance->totals.lost},
      {"missed_by_timer", perf->outcome.losses.missed_periods},
      {"skipped_by_kernel", perf->outcome.losses.skipped_samples},
      {"lost_process_records", perf->outcome.losses.lost_changes},
      {"throttled_ns", perf->outcome.losses.throttled_ns},
      {"captured_by_bpf", perf->config->plan.method == CAPTURE_BPF},
  };
  for (size_t i = 0; i + 1 < COUNT_OF(figures); i++) {  // All but the last are counts.
    perf->figures[i] = figures[i].value;
    figures[i].value -= MIN(perf->earlier_figures[i], figures[i].value);
  }
  if (is_last && instance->totals.lost && !instance->context->has_summary &&
      !((struct perf_context *)instance->context)->has_priority) {
    trace_notes_say(&instance->notes,
                    "samples were lost, and the profiler runs at an ordinary priority; if many "
                    "threads are busy, give it CAP_SYS_NICE");
  }
  // A service that stalls until we have gone must still learn what was dropped.
  instance->output.writer->uses_reserve = is_last;
  trace_notes_figures(&instance->notes, "sample totals", figures, COUNT_OF(figures));
  instance->output.writer->uses_reserve = false;
}

static void mark_part(struct instance *instance) {
  struct perf_instance *perf = (struct perf_instance *)instance;
  perf->part_ends_at_ns = perf->ended_at_ns ?: clock_ns(perf->config->capture.clock);
  intake_start_part(&perf->intake, perf->part_ends_at_ns);
}

static void end_part(struct instance *instance) {
  struct perf_instance *perf = (struct perf_instance *)instance;
  sample_writer_end_part(&perf->writer, perf->part_ends_at_ns);
  write_totals(instance, false);
  memcpy(perf->earlier_figures, perf->figures, sizeof perf->figures);
}

static void end_sampling(struct instance *instance) {
  struct perf_instance *perf = (struct perf_instance *)instance;
  if (perf->ended_at_ns) return;
  perf->capture->operations->end_sampling(perf->capture);
  perf->ended_at_ns = perf->intake.ended_at_ns = clock_ns(perf->config->capture.clock);
  inspections_end(&perf->inspections);
  uv_timer_stop(perf->scan);
  uv_timer_stop(perf->expiry);
}

static void give_up(struct instance *instance) {
  if (instance->state == INSTANCE_DRAINING) {
    trace_notes_say(&instance->notes,
                    "the last samples are counted as lost, since the stop left no time to read "
                    "them; raise data_source_stop_timeout_ms, or lower the rate");
    ((struct perf_instance *)instance)->capture->is_out_of_time = true;
    read_capture(instance);
  }
  if (!instance->feed.batches_out) return;
  trace_notes_say(&instance->notes,
                  "the last samples are written as skipped, since the unwinder is still busy; "
                  "raise data_source_stop_timeout_ms, or lower the rate");
  unwind_queue_give_up(&instance->feed);
}

static void guard_memory(struct instance *instance, uint32_t limit_kb) {
  uint64_t used_kb = limit_kb ? proc_read_own_memory_kb() : 0;
  if (used_kb <= limit_kb) return;
  Pb__ProducerEvent event = PB__PRODUCER_EVENT__INIT;
  WIRE_SET(event, stop_reason, 1);
  Pb__PerfSample sample = PB__PERF_SAMPLE__INIT;
  sample.producer_event = &event;
  Pb__TracePacket packet = trace_packet_now();
  packet.perf_sample = &sample;
  interned_output_write_message(&instance->output, &packet);
  AUTO_BUFFER struct buffer cause = {0};
  instance_stop_early(instance,
                      buffer_format(&cause,
                                    "the profiler holds %llu KiB, over max_daemon_memory_kb; raise "
                                    "it, or narrow the scope",
                                    (unsigned long long)used_kb));
}

// A starved daemon may not get to run during the stop at all, so this cannot wait until then.
static void warn_of_lag(struct perf_instance *perf) {
  uint64_t since_ms = perf->capture->reading_since_ms;
  if (perf->has_lagged || !since_ms || uv_now(perf->scan->loop) - since_ms < MAX_LAG_MS) return;
  perf->has_lagged = true;
  trace_notes_say(&perf->base.notes,
                  "the profiler is falling behind, so the trace may lack its last samples and "
                  "totals; give it more CPU time, or lower the rate");
  perf->base.output.writer->flush(perf->base.output.writer);
}

static void upkeep(struct instance *instance) {
  struct perf_instance *perf = (struct perf_instance *)instance;
  warn_of_lag(perf);
  perf->capture->operations->upkeep(perf->capture);
  if (++perf->upkeeps % UPKEEPS_PER_SWEEP == 0) process_table_sweep(&perf->intake.processes);
  guard_memory(instance, perf->config->max_memory_kb);
}

static void expire_caches(uv_timer_t *timer) {
  struct perf_instance *perf = timer->data;
  uv_timer_start(
      timer, expire_caches,
      unwind_queue_expire_caches(perf->base.context->queue, perf->config->clear_period_ms), 0);
}

// False until the unwinder has looked at the runtimes of the processes that were already running.
static bool search_runtimes(struct perf_instance *perf) {
  struct runtime_search *search = &perf->intake.runtimes;
  if (!perf->has_searched) {
    struct process *process;
    HASH_MAP_EACH (process, &perf->intake.processes.processes) {
      runtime_search_look(search, process, 0);
      if (perf->inspections.wants_tasks) runtime_search_look_at_program(search, process);
    }
    perf->has_searched = true;
    if (search->looks)
      perf->searched_after_batches = perf->base.batches_back + perf->base.feed.batches_out;
  }
  return perf->base.batches_back >= perf->searched_after_batches;
}

static void scan_processes(uv_timer_t *timer) {
  struct perf_instance *perf = timer->data;
  if (!process_table_scan(&perf->intake.processes) || !search_runtimes(perf) ||
      !earlier_waits_find(&perf->waits, &perf->intake)) {
    uv_timer_start(timer, scan_processes, 1, 0);
  } else if (perf->capture->operations->on_targets_known) {
    perf->capture->operations->on_targets_known(perf->capture);
  }
}

// The sequence starts once the capture is open, since opening may change the events that the
// defaults describe.
static bool start_sequence(struct perf_instance *perf) {
  struct interned_output *output = &perf->base.output;
  if (!event_config_pack_defaults(perf->config, &output->defaults)) return false;
  interned_output_clear(output);  // A note may have started the sequence without the defaults.
  output->restart_bytes = output->writer->may_wrap ? perf->config->restart_bytes : 0;
  output->restart_ns = output->writer->may_wrap ? perf->config->restart_ms * NS_PER_MS : 0;
  interned_output_begin(output, 0);
  return true;
}

static void find_traced_targets(struct traced_targets *targets, const struct scope *scope) {
  targets->takes_descendants = targets->parent_socket || scope->parents.count;
  if (targets->parent_socket) {
    targets->pids = scope->ancestors;
  } else if (!scope->target_cmdlines.count && !scope->cgroup && !scope->ancestors.count &&
             !scope->additional_cmdline_count) {
    targets->pids = scope->target_pids;
  }
}

// Descendants are added after the capture has checked its targets, since a descendant that we may
// not trace is no reason to fail.
static bool add_traced_descendants(struct perf_instance *perf) {
  struct traced_targets *targets = &perf->config->capture.traced;
  if (perf->config->plan.method != CAPTURE_STOP) return true;
  if (perf->config->scope.parents.count) targets->last_pid = family_read_last_pid();
  bool has_memory = pid_vector_append(&perf->traced_pids, targets->pids) &&
                    family_add_descendants(&perf->intake.processes.context.proc,
                                           perf->config->scope.parents, &perf->traced_pids);
  targets->pids = pid_list_of(&perf->traced_pids);
  return has_memory;
}

static void set_up_writer(struct perf_instance *perf) {
  const struct event_config *config = perf->config;
  struct sample_writer *writer = &perf->writer;
  perf->inspections = (struct inspections){
      &perf->intake, clock_ns(config->capture.clock),
      config->capture.wall && !config->frames.hides_tasks && perf->intake.runtimes.is_wanted,
      .is_one_look = config->capture.traced.on_all_sampled};
  *writer = (struct sample_writer){{.output = &perf->base.output, &perf->base.totals},
                                   .inspections = &perf->inspections,
                                   &perf->base.notes,
                                   perf->capture};
  if (!capture_config_has_waits(&config->capture)) return;
  writer->waits = (struct wait_writer){
      &writer->packets, &perf->intake.processes.context.proc,
      .wall_period_ns = config->capture.wall ? capture_config_period_ns(&config->capture) : 0};
}

static bool open_instance(struct instance *instance, const Pb__DataSourceConfig *source,
                          void *given, struct error *error) {
  struct perf_instance *perf = (struct perf_instance *)instance;
  struct perf_context *context = (struct perf_context *)instance->context;
  struct event_config *config = perf->config = given ?: &perf->parsed;
  if (source &&
      !(event_config_parse(config, source, NULL, context->shard_seed, error) &&
        capture_plan_make(&config->plan, &config->capture, &(struct capture_targets){0}, error)))
    return false;
  config->capture.spare_sampler = &context->spare_sampler;
  config->capture.needs_cgroup = config->scope.cgroup;
  find_traced_targets(&config->capture.traced, &config->scope);
  labels_pack(&instance->output.labels, &config->labels);
  intake_init(&perf->intake, instance, config);
  perf->capture = perf->intake.capture =
      capture_plan_open(&config->plan, &config->capture, &perf->intake.sink, context->base.loop,
                        &instance->notes, error);
  if (!perf->capture) return capture_config_word_error(&config->capture, error);
  set_up_writer(perf);
  perf->scan = handle_new_timer(context->base.loop, perf);
  perf->expiry = handle_new_timer(context->base.loop, perf);
  if (!perf->scan || !perf->expiry || !start_sequence(perf)) return error_out_of_memory(error);
  if (!instance_connect(instance, &config->frames, &config->warnings, error)) return false;
  if (capture_config_copies_stacks(&config->capture))
    capture_plan_note(&config->plan, &instance->notes);
  instance->feed.seeks_tasks = perf->inspections.wants_tasks;
  instance->feed.limit_bytes = MIN(config->max_queued_kb, UINT32_MAX) * KIB;
  if (config->capture.kernel_frames && !kallsyms_is_readable()) {
    trace_notes_say(&instance->notes,
                    "kernel frames have no names, since the kernel hides its addresses; set "
                    "kernel.kptr_restrict to 1 and run with sudo or CAP_SYSLOG");
  }
  if (!add_traced_descendants(perf)) return error_out_of_memory(error);
  perf->capture->operations->start(perf->capture);
  perf->waits = (struct earlier_waits){
      clock_ns(config->capture.clock),
      .is_listed = config->is_of_new_processes || perf->config->plan.method == CAPTURE_STOP};
  expire_caches(perf->expiry);
  if (config->capture.has_scope) process_table_begin_scan(&perf->intake.processes);
  scan_processes(perf->scan);
  return true;
}

static void close_instance(struct instance *instance) {
  struct perf_instance *perf = (struct perf_instance *)instance;
  if (perf->capture) perf->capture->operations->close(perf->capture);
  perf->capture = perf->writer.capture = NULL;
  handle_close(perf->scan);
  handle_close(perf->expiry);
  VECTOR_FREE(&perf->waits.threads);
  VECTOR_FREE(&perf->traced_pids);
  inspections_deinit(&perf->inspections);
  intake_deinit(&perf->intake);
  sample_writer_deinit(&perf->writer);
}

static void deinit(struct instance *instance) {
  event_config_deinit(&((struct perf_instance *)instance)->parsed);
}

// Among hundreds of busy threads, an ordinary one gets too little CPU to keep the rings from
// overflowing. Later threads and helpers inherit this. A priority that our user chose stays.
static bool raise_priority(void) {
  enum { WANTED_NICE = -15 };
  int nice_now = getpriority(PRIO_PROCESS, 0);
  for (int value = WANTED_NICE; !nice_now && value < 0; value++) {
    if (!setpriority(PRIO_PROCESS, 0, value)) return true;  // RLIMIT_NICE may allow only a part.
  }
  return nice_now < 0;
}

bool perf_context_init(struct instance_context *base, uv_loop_t *loop, struct error *error) {
  static const struct instance_kind kind = {"linux.perf",
                                            sizeof(struct perf_instance),
                                            .open = open_instance,
                                            read_capture,
                                            write_batch,
                                            write_totals,
                                            upkeep,
                                            end_sampling,
                                            give_up,
                                            close_instance,
                                            deinit,
                                            mark_part,
                                            end_part};
  ((struct perf_context *)base)->shard_seed = arc4random();
  ((struct perf_context *)base)->has_priority = raise_priority();
  rss_trigger_clean_up();
  return instance_context_init(base, &kind, loop, error);
}
