#include "src/profiling/perf/instance.h"

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/handle.h"
#include "src/profiling/capture/perf/reader.h"
#include "src/profiling/capture/perf/rss_trigger.h"
#include "src/profiling/common/stop_lookup.h"
#include "src/profiling/perf/sample_writer.h"
#include "src/tracing/wire.h"

enum { UPKEEP_MS = 1000, UPKEEPS_PER_SWEEP = 10, RETRY_MS = 10, MAX_LAG_MS = 1000 };

enum state {
  STARTING,  // Sampling, while the processes that exist already are read.
  RUNNING,
  DRAINING,  // The events are off, and their last samples are on their way.
  STOPPED,
};

struct instance {
  struct data_source source;
  struct data_source_host *host;
  struct perf_context *context;
  enum state state;
  bool is_stop_asked;      // A guardrail drains an instance before its host asks.
  uint64_t flush_request;  // Zero unless one awaits the end of a pass.
  bool needs_stop_marker;
  bool has_lagged;
  uint64_t ended_at_ns;    // When sampling did, on the events' clock.
  uint64_t stopped_at_ms;  // On the loop's clock.
  uint64_t upkeeps;
  uv_timer_t *upkeep;
  uv_timer_t *clear;
  uv_timer_t *step;  // For what goes on in the next turn of the loop.

  struct event_config config;
  struct rss_trigger trigger;
  struct event_set events;
  struct reader reader;
  struct unwind_feed feed;
  struct sample_writer writer;
  struct interned_output output;
  struct trace_notes notes;
  struct stop_lookup lookup;
  struct sample_totals totals;
  struct intake intake;
};

static struct instance *instance_of(struct data_source *source) {
  return CONTAINER_OF(source, struct instance, source);
}

const struct sample_totals *perf_instance_totals(struct data_source *source) {
  return &instance_of(source)->totals;
}

static void write_totals(struct instance *instance) {
  const struct sample_totals *totals = &instance->totals;
  const struct trace_figure figures[] = {
      {"read", totals->read},
      {"written", totals->written},
      {"skipped", totals->skipped},
      {"out_of_scope", totals->out_of_scope},
      {"lost_by_kernel", totals->lost},
      {"missed_by_timer", totals->missed_periods},
      {"lost_process_records", totals->lost_changes},
      {"throttled_ns", totals->throttled_ns},
  };
  trace_notes_figures(&instance->notes, "sample totals", figures, COUNT_OF(figures));
}

static void close_events(struct instance *instance) {
  reader_deinit(&instance->reader);
  intake_deinit(&instance->intake);
  event_set_deinit(&instance->events);
  rss_trigger_release(&instance->trigger);
}

static void finish(uv_timer_t *timer) {
  struct instance *instance = timer->data;
  instance->state = STOPPED;
  instance->host->writer->flush(instance->host->writer);
  if (instance->is_stop_asked) instance->host->on_stopped(instance->host);
}

static void on_symbols_written(struct stop_lookup *lookup) {
  finish(CONTAINER_OF(lookup, struct instance, lookup)->step);
}

static void write_symbols(uv_timer_t *timer) {
  struct instance *instance = timer->data;
  close_events(instance);
  if (!stop_lookup_write(&instance->lookup, timer->loop, instance->stopped_at_ms,
                         instance->config.stop_timeout_ms))
    finish(timer);
}

static void on_marker(struct sample_writer *writer, const struct entry *marker) {
  struct instance *instance = CONTAINER_OF(writer, struct instance, writer);
  struct trace_writer *packets = instance->host->writer;
  // A service that stalls until we have gone must still learn what was dropped.
  packets->uses_reserve = marker->kind == ENTRY_STOP;
  write_totals(instance);
  packets->uses_reserve = false;
  packets->flush(packets);
  if (marker->kind == ENTRY_FLUSH) instance->host->on_flushed(instance->host, marker->words[0]);
  if (marker->kind != ENTRY_STOP) return;
  uv_timer_stop(instance->upkeep);
  uv_timer_start(instance->step, write_symbols, 0, 0);
}

static void on_batch(struct unwind_feed *feed, const struct unwind_batch *batch) {
  sample_writer_write_batch(&CONTAINER_OF(feed, struct instance, feed)->writer, batch);
}

static void on_frame(struct interned_output *output, uint32_t frame) {
  stop_lookup_add(&CONTAINER_OF(output, struct instance, output)->lookup, frame);
}

// Without the memory for a marker, the next pass tries again.
static void add_flush_marker(struct instance *instance) {
  struct entry *marker = entries_add(&instance->feed, (struct entry){ENTRY_FLUSH, .word_count = 1});
  if (!marker) return;
  marker->words[0] = instance->flush_request;
  instance->flush_request = 0;
}

static bool on_pass(struct reader *reader) {
  struct instance *instance = CONTAINER_OF(reader, struct instance, reader);
  if (!instance->flush_request && !instance->needs_stop_marker) return false;
  intake_collect_losses(&instance->intake);
  if (instance->flush_request) add_flush_marker(instance);
  if (instance->needs_stop_marker &&
      entries_add(&instance->feed, (struct entry){ENTRY_STOP, .time_ns = instance->ended_at_ns})) {
    instance->needs_stop_marker = false;
    uv_timer_stop(reader->tick);
  }
  return true;
}

static void flush(struct data_source *source, uint64_t request_id) {
  struct instance *instance = instance_of(source);
  instance->flush_request = request_id;
  if (instance->reader.intake) {
    reader_read_now(&instance->reader);
  } else {
    add_flush_marker(instance);
    unwind_queue_submit(&instance->feed);
  }
}

static void end_sampling(struct data_source *source) {
  struct instance *instance = instance_of(source);
  if (!instance->events.is_enabled) return;
  if (instance->config.poll_period_ms) intake_poll(&instance->intake);
  event_set_disable(&instance->events);
  instance->ended_at_ns = clock_ns(instance->config.clock);
}

static void hurry(struct data_source *source) {
  struct instance *instance = instance_of(source);
  instance->config.stop_timeout_ms = 0;
  stop_lookup_hurry(&instance->lookup);
}

// Otherwise the host would end the trace without these samples, and without a word of them.
static void on_out_of_patience(uv_timer_t *timer) {
  struct instance *instance = timer->data;
  if (instance->reader.is_reading) {
    trace_notes_say(&instance->notes,
                    "the last samples are counted as lost, since the stop left no time to read "
                    "them; raise data_source_stop_timeout_ms, or lower the rate");
    instance->intake.is_out_of_time = true;
    reader_read_now(&instance->reader);
  }
  if (!instance->feed.batches_out) return;
  trace_notes_say(&instance->notes,
                  "the last samples are written as skipped, since the unwinder is still busy; "
                  "raise data_source_stop_timeout_ms, or lower the rate");
  unwind_queue_give_up(&instance->feed);
}

static void drain(struct instance *instance) {
  instance->state = DRAINING;
  uv_timer_start(instance->upkeep, on_out_of_patience,
                 unwind_queue_patience_ms(instance->config.stop_timeout_ms), RETRY_MS);
  uv_timer_stop(instance->clear);
  uv_timer_stop(instance->step);
  end_sampling(&instance->source);
  instance->needs_stop_marker = true;
  instance->stopped_at_ms = uv_now(instance->context->loop);
  reader_read_now(&instance->reader);
}

static void stop(struct data_source *source) {
  struct instance *instance = instance_of(source);
  instance->is_stop_asked = true;
  if (instance->state < DRAINING) drain(instance);
  if (instance->state == STOPPED) uv_timer_start(instance->step, finish, 0, 0);
}

static void clear_incremental_state(struct data_source *source) {
  interned_output_clear(&instance_of(source)->output);
}

static void destroy(struct data_source *source) {
  struct instance *instance = instance_of(source);
  handle_close(instance->upkeep);
  handle_close(instance->clear);
  handle_close(instance->step);
  close_events(instance);
  stop_lookup_deinit(&instance->lookup);
  sample_writer_deinit(&instance->writer);
  interned_output_deinit(&instance->output);
  unwind_queue_leave(&instance->feed);
  event_config_deinit(&instance->config);
  free(instance);
}

static void guard_memory(struct instance *instance) {
  uint32_t limit_kb = instance->config.message->max_daemon_memory_kb;
  uint64_t used_kb = limit_kb ? proc_read_own_memory_kb() : 0;
  if (used_kb <= limit_kb) return;
  trace_notes_say(&instance->notes,
                  "stopping early: the profiler holds %llu KiB, over max_daemon_memory_kb; raise "
                  "it, or narrow the scope",
                  (unsigned long long)used_kb);
  Pb__ProducerEvent event = PB__PRODUCER_EVENT__INIT;
  WIRE_SET(event, stop_reason, 1);
  Pb__PerfSample sample = PB__PERF_SAMPLE__INIT;
  sample.producer_event = &event;
  Pb__TracePacket packet = trace_packet_now();
  packet.perf_sample = &sample;
  interned_output_write_message(&instance->output, &packet);
  drain(instance);
}

// A starved daemon may not get to run during the stop at all, so this cannot wait until then.
static void warn_of_lag(struct instance *instance) {
  if (instance->has_lagged || reader_lag_ms(&instance->reader) < MAX_LAG_MS) return;
  instance->has_lagged = true;
  trace_notes_say(&instance->notes,
                  "the profiler is falling behind, so the trace may lack its last samples and "
                  "totals; give it more CPU time, or lower the rate");
  instance->host->writer->flush(instance->host->writer);
}

static void on_upkeep(uv_timer_t *timer) {
  struct instance *instance = timer->data;
  warn_of_lag(instance);
  if (event_set_follow_hotplug(&instance->events)) {
    reader_watch_rings(&instance->reader);
    intake_distrust_processes(&instance->intake);
  }
  rss_trigger_check(&instance->trigger, &instance->notes);
  if (++instance->upkeeps % UPKEEPS_PER_SWEEP == 0)
    process_table_sweep(&instance->intake.processes);
  guard_memory(instance);
}

static void on_clear(uv_timer_t *timer) {
  struct instance *instance = timer->data;
  uv_timer_start(
      timer, on_clear,
      unwind_queue_expire_caches(instance->context->queue, instance->config.clear_period_ms), 0);
}

static void scan(uv_timer_t *timer) {
  struct instance *instance = timer->data;
  if (process_table_scan(&instance->intake.processes)) {
    instance->state = RUNNING;
  } else {
    uv_timer_start(timer, scan, 1, 0);
  }
}

static void say_what_differs(struct instance *instance) {
  const struct event_config *config = &instance->config;
  const struct event_set *events = &instance->events;
  trace_notes_say_each(&instance->notes, &config->warnings);
  if (events->failed_cpus) {
    trace_notes_say(&instance->notes, "going on without %zu CPUs, under ignore_open_failure: %s",
                    events->failed_cpus, events->first_failure.message);
  }
  if (events->has_reduced_stack) {
    trace_notes_say(&instance->notes,
                    "copying %u bytes of each stack, so that a ring of %zu KiB holds enough "
                    "samples; for deeper stacks, %s",
                    events->stack_bytes, events->ring_bytes / KIB,
                    config->ring_pages ? "raise ring_buffer_pages"
                                       : "lower the rate, raise ulimit -l or grant CAP_IPC_LOCK");
  }
  if (config->kernel_frames && !kallsyms_is_readable()) {
    trace_notes_say(&instance->notes,
                    "kernel frames have no names, since the kernel hides its addresses; set "
                    "kernel.kptr_restrict to 1 and run "
                    "with sudo or CAP_SYSLOG");
  }
}

static bool open_events(struct instance *instance, const Pb__DataSourceConfig *source,
                        struct error *error) {
  struct event_config *config = &instance->config;
  if (!event_config_parse(config, source, instance->context->shard_seed, error)) return false;
  if (instance->context->scope && !config->poll_period_ms) {
    config->scope = *instance->context->scope;
    config->has_scope = true;
  }
  rss_trigger_prepare(&instance->trigger, config, &instance->notes);
  VECTOR_EACH (spec, &config->events) {
    if (!event_spec_resolve(spec, error)) return false;
    if (instance->context->sees_only_user_time) event_spec_leave_out_kernel(spec);
  }
  return event_set_open(&instance->events, config, instance->context->tasks, error);
}

static bool connect_parts(struct instance *instance) {
  struct event_config *config = &instance->config;
  struct interned_output *output = &instance->output;
  struct perf_context *context = instance->context;
  if (!event_config_pack_defaults(config, &output->defaults)) return false;
  interned_output_clear(output);  // A note may have started the sequence without the defaults.
  output->on_frame = on_frame;
  output->restart_bytes = output->writer->may_wrap ? config->options.restart_bytes : 0;
  output->restart_ns = output->writer->may_wrap ? config->options.restart_ms * NS_PER_MS : 0;
  interned_output_begin(output, 0);
  instance->lookup =
      (struct stop_lookup){&instance->notes, config->options.symbol_folders,
                           config->options.inline_frames, .on_done = on_symbols_written};
  instance->writer = (struct sample_writer){output, &instance->totals, .on_marker = on_marker};
  instance->feed = (struct unwind_feed){
      on_batch, config->options.symbol_folders,
      .limit_bytes = MIN(config->message->max_enqueued_footprint_kb, UINT32_MAX) * KIB};
  if (!unwind_queue_join(context->queue, &instance->feed)) return false;
  instance->intake.events = &instance->events;
  instance->intake.feed = &instance->feed;
  instance->intake.totals = &instance->totals;
  instance->intake.notes = &instance->notes;
  instance->intake.epoch = &output->restarts;
  intake_init(&instance->intake, &config->scope, context->is_of_new_processes);
  instance->reader = (struct reader){&instance->intake, .on_pass = on_pass};
  instance->upkeep = handle_new_timer(context->loop, instance);
  instance->clear = handle_new_timer(context->loop, instance);
  instance->step = handle_new_timer(context->loop, instance);
  uv_update_time(context->loop);
  uint64_t phase_ms =
      config->poll_period_ms ? 0 : hash_mix(instance->host->instance_id) % config->read_period_ms;
  return instance->upkeep && instance->clear && instance->step &&
         reader_start(&instance->reader, context->loop, phase_ms);
}

struct data_source *perf_instance_start(void *untyped, struct data_source_host *host,
                                        const Pb__DataSourceConfig *source) {
  struct perf_context *context = untyped;
  struct error *error = &context->refusal;
  error_out_of_memory(error);
  struct instance *instance = calloc(1, sizeof *instance);
  if (!instance) return NULL;
  instance->source =
      (struct data_source){flush, clear_incremental_state, stop, destroy, end_sampling, hurry};
  instance->host = host;
  instance->context = context;
  instance->output =
      (struct interned_output){host->writer, .table = unwind_queue_frames(context->queue)};
  trace_notes_init(&instance->notes, &instance->output, "linux.perf");
  if (!open_events(instance, source, error) ||
      !(connect_parts(instance) || error_out_of_memory(error))) {
    if (!context->hides_refusals)
      trace_notes_say(&instance->notes, "linux.perf refused its config: %s", error->message);
    destroy(&instance->source);
    return NULL;
  }
  say_what_differs(instance);
  event_set_enable(&instance->events);
  uv_timer_start(instance->upkeep, on_upkeep, UPKEEP_MS, UPKEEP_MS);
  on_clear(instance->clear);
  if (instance->config.has_scope) process_table_begin_scan(&instance->intake.processes);
  scan(instance->step);
  return &instance->source;
}

bool perf_context_init(struct perf_context *context, uv_loop_t *loop, struct error *error) {
  file_lift_descriptor_limit();
  *context = (struct perf_context){loop, .queue = unwind_queue_create(loop)};
  arc4random_buf(&context->shard_seed, sizeof context->shard_seed);
  rss_trigger_clean_up();
  return context->queue || error_out_of_memory(error);
}

void perf_context_deinit(struct perf_context *context) { unwind_queue_destroy(context->queue); }
