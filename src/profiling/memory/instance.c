#include "src/profiling/memory/instance.h"

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/handle.h"
#include "src/profiling/common/stop_lookup.h"
#include "src/profiling/process/proc.h"
#include "src/tracing/spool_writer.h"

// A client that waits loses nothing by a short queue.
#define BLOCKING_QUEUE_BYTES (16 * MIB)

enum { UPKEEP_MS = 1000, RETRY_MS = 5 };

enum state {
  RUNNING,
  ENDING,       // The clients are idle, and their last records are on their way.
  SYMBOLIZING,  // The host has asked for the stop, and every dump is written.
  EMPTYING,     // What the service had no room for is handed on.
};

struct heap_instance {
  struct data_source source;
  struct data_source_host *host;
  struct heap_context *context;
  enum state state;
  bool is_stop_asked;
  uint64_t stopped_at_ms;
  uint64_t flush_request;  // Zero unless one waits for the spool to empty.
  uint64_t cpu_at_start_ns;
  uv_async_t *waker;
  uv_timer_t *upkeep;
  uv_timer_t *dumps;
  uv_timer_t *step;

  struct heap_config config;
  struct heap_roster roster;
  struct heap_feed feed;
  struct spool_writer spooler;
  struct interned_output output;
  struct trace_notes notes;
  struct dump_writer writer;
  struct stop_lookup lookup;
  LIST_ENTRY(heap_instance) link;
};

static struct heap_instance *instance_of(struct data_source *source) {
  return CONTAINER_OF(source, struct heap_instance, source);
}

const struct heap_totals *heap_instance_totals(struct data_source *source) {
  return &instance_of(source)->roster.totals;
}

static void on_step(uv_timer_t *timer);

static void on_symbols_written(struct stop_lookup *lookup) {
  struct heap_instance *instance = CONTAINER_OF(lookup, struct heap_instance, lookup);
  instance->state = EMPTYING;
  uv_timer_start(instance->step, on_step, 0, 0);
}

// Does what waits for the queue or for the service.
static void on_step(uv_timer_t *timer) {
  struct heap_instance *instance = timer->data;
  struct trace_writer *writer = &instance->spooler.writer;
  writer->flush(writer);
  bool is_empty = spool_writer_is_empty(&instance->spooler);
  if (!is_empty) uv_timer_start(timer, on_step, RETRY_MS, 0);
  if (is_empty && instance->flush_request) {
    instance->host->on_flushed(instance->host, instance->flush_request);
    instance->flush_request = 0;
  }
  if (instance->state == ENDING && instance->is_stop_asked &&
      LIST_EMPTY(&instance->roster.targets)) {
    instance->state = SYMBOLIZING;
    if (!stop_lookup_write(&instance->lookup, timer->loop, instance->stopped_at_ms,
                           instance->config.stop_timeout_ms))
      on_symbols_written(&instance->lookup);
  } else if (instance->state == EMPTYING &&
             (is_empty ||
              uv_now(timer->loop) > instance->stopped_at_ms + instance->config.stop_timeout_ms)) {
    instance->host->on_stopped(instance->host);
  }
}

// A target that is left with records stays due, and is read when a batch comes back.
static void read_targets(struct heap_instance *instance, bool reads_all) {
  struct heap_target *target;
  LIST_FOREACH(target, &instance->roster.targets, link) {
    if (target->is_drained ||
        !(atomic_exchange(&target->channel.is_due, false) || reads_all || target->ending))
      continue;
    if (!heap_target_read(target, &instance->feed)) {
      target->channel.is_due = true;
    } else if (target->ending) {
      target->is_drained =
          heap_feed_add(&instance->feed, (struct heap_entry){HEAP_ENTRY_END, .target = target});
      if (target->is_drained) heap_target_let_go(target);
    }
  }
}

// While the unwinder is busy a batch fills up, so that the memory in flight is well used. Each
// batch that comes back wakes us again.
static void on_wake(uv_async_t *waker) {
  struct heap_instance *instance = waker->data;
  read_targets(instance, false);
  if (instance->feed.lane.batches_out < 2) unwind_queue_submit(&instance->feed.lane);
}

static void finish_target(struct heap_instance *instance, struct heap_target *target) {
  dump_writer_dump(&instance->writer, target, MAX(target->ended_at_ns, target->dumped_at_ns), true);
  instance->roster.totals.cut_short += target->ending >= ENDED_BY_OVERRUN;
  LIST_REMOVE(target, link);
  heap_target_destroy(target);
  if (instance->is_stop_asked) uv_timer_start(instance->step, on_step, 0, 0);
}

static void count_allocation(struct heap_instance *instance, const struct heap_entry *entry,
                             struct frame_stack stack) {
  struct heap_target *target = entry->target;
  if (stack.end == STACK_NO_MAPPING)
    heap_target_ask_for_mappings(target, uv_now(instance->context->loop));
  target->is_past_limit =
      target->is_past_limit || !dump_writer_count(&instance->writer, entry, stack);
  if (target->is_past_limit) heap_target_end(target, ENDED_BY_LIMIT);
  instance->roster.totals.samples += !target->is_past_limit;
}

static void on_batch(struct unwind_feed *process, const struct unwind_batch *batch) {
  struct heap_instance *instance = CONTAINER_OF(process, struct heap_instance, feed.lane);
  struct cursor results = cursor_over(batch->results.data, batch->results.size);
  for (size_t offset = 0; offset < batch->entries.size; offset += sizeof(struct heap_entry)) {
    const struct heap_entry *entry = (const struct heap_entry *)(batch->entries.data + offset);
    instance->feed.entries_out--;
    if (entry->kind == HEAP_ENTRY_ALLOCATION)
      count_allocation(instance, entry, frame_table_take_stack(instance->output.table, &results));
    if (entry->kind == HEAP_ENTRY_FREE && !entry->target->is_past_limit)
      heap_usage_free(&entry->target->usage, entry->sequence);
    if (entry->kind == HEAP_ENTRY_DUMP)
      dump_writer_dump(&instance->writer, entry->target, entry->value, false);
    if (entry->kind == HEAP_ENTRY_END) finish_target(instance, entry->target);
    if (entry->kind == HEAP_ENTRY_FLUSH) instance->flush_request = entry->value;
  }
  instance->spooler.writer.commit(&instance->spooler.writer);
  if (instance->flush_request || !spool_writer_is_empty(&instance->spooler))
    uv_timer_start(instance->step, on_step, 0, 0);
  uv_async_send(instance->waker);
}

// While the service is behind, a later dump says all that this one would.
static void on_dump_due(uv_timer_t *timer) {
  struct heap_instance *instance = timer->data;
  if (!spool_writer_is_empty(&instance->spooler)) return;
  read_targets(instance, true);
  struct heap_target *target;
  LIST_FOREACH(target, &instance->roster.targets, link) {
    if (!target->ending)
      heap_feed_add(
          &instance->feed,
          (struct heap_entry){HEAP_ENTRY_DUMP, target, .value = clock_ns(CLOCK_MONOTONIC_COARSE)});
  }
  unwind_queue_submit(&instance->feed.lane);
}

static void flush(struct data_source *source, uint64_t request_id) {
  struct heap_instance *instance = instance_of(source);
  read_targets(instance, true);
  heap_feed_add(&instance->feed, (struct heap_entry){HEAP_ENTRY_FLUSH, .value = request_id});
  unwind_queue_submit(&instance->feed.lane);
}

static void on_arrival(struct heap_registry *registry, struct heap_process *process) {
  struct heap_context *context = CONTAINER_OF(registry, struct heap_context, registry);
  AUTO_BUFFER struct buffer cmdline = {0};
  if (!LIST_EMPTY(&context->instances)) proc_read_cmdline(process->pid, &cmdline);
  struct heap_instance *instance;
  LIST_FOREACH(instance, &context->instances, link) {
    heap_roster_take_new(&instance->roster, process, &cmdline);
  }
}

// Its ring outlives it, and is read to the end.
static void on_departure(struct heap_process *process) {
  struct heap_target *target = process->target;
  if (!target) return;
  heap_target_end(target, ENDED_BY_EXIT);
  target->process = NULL;
  on_wake(target->roster->waker);
}

static void end_all(struct heap_instance *instance, enum heap_ending ending) {
  if (instance->state != RUNNING) return;
  instance->state = ENDING;
  instance->roster.is_closed = true;
  uv_timer_stop(instance->upkeep);
  uv_timer_stop(instance->dumps);
  struct heap_target *target;
  LIST_FOREACH(target, &instance->roster.targets, link) heap_target_end(target, ending);
  on_wake(instance->waker);
}

static void end_sampling(struct data_source *source) {
  end_all(instance_of(source), ENDED_BY_STOP);
}

// Otherwise the host would end the trace with no last dump. Each has the books as they stand.
static void on_out_of_patience(uv_timer_t *timer) {
  struct heap_instance *instance = timer->data;
  struct heap_target *target;
  LIST_FOREACH(target, &instance->roster.targets, link) {
    heap_target_end(target, ENDED_BY_DEADLINE);
    target->is_past_limit = true;
  }
  unwind_queue_give_up(&instance->feed.lane);
  while ((target = LIST_FIRST(&instance->roster.targets))) finish_target(instance, target);
}

static void stop(struct data_source *source) {
  struct heap_instance *instance = instance_of(source);
  end_sampling(source);
  if (!instance->context->hides_refusals) heap_roster_explain_missing(&instance->roster);
  instance->is_stop_asked = true;
  instance->stopped_at_ms = uv_now(instance->context->loop);
  uv_timer_start(instance->upkeep, on_out_of_patience,
                 unwind_queue_patience_ms(instance->config.stop_timeout_ms), 0);
  uv_timer_start(instance->step, on_step, 0, 0);
}

static void hurry(struct data_source *source) {
  instance_of(source)->config.stop_timeout_ms = 0;
  stop_lookup_hurry(&instance_of(source)->lookup);
}

static void on_upkeep(uv_timer_t *timer) {
  struct heap_instance *instance = timer->data;
  const Pb__HeapprofdConfig *message = instance->config.message;
  uint64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - instance->cpu_at_start_ns;
  const char *cause =
      message->max_heapprofd_memory_kb &&
              proc_read_own_memory_kb() > message->max_heapprofd_memory_kb
          ? "the profiler has passed max_heapprofd_memory_kb; raise it or sampling_interval_bytes"
      : message->max_heapprofd_cpu_secs && cpu_ns / NS_PER_S >= message->max_heapprofd_cpu_secs
          ? "the profiler has passed max_heapprofd_cpu_secs; raise it or sampling_interval_bytes"
      : instance->spooler.has_overflowed
          ? "the service has stopped taking the profile; check that it runs"
          : NULL;
  if (!cause) return;
  trace_notes_say(&instance->notes, "stopping early: %s", cause);
  end_all(instance, ENDED_BY_GUARDRAIL);
}

static void ignore_clear(struct data_source *source UNUSED) {}  // dump_writer.h gives the reason.

static void destroy(struct data_source *source) {
  struct heap_instance *instance = instance_of(source);
  LIST_REMOVE(instance, link);
  heap_roster_deinit(&instance->roster);
  handle_close(instance->waker);
  handle_close(instance->upkeep);
  handle_close(instance->dumps);
  handle_close(instance->step);
  stop_lookup_deinit(&instance->lookup);
  interned_output_deinit(&instance->output);
  unwind_queue_leave(&instance->feed.lane);
  spool_writer_deinit(&instance->spooler);
  heap_config_deinit(&instance->config);
  free(instance);
}

static void on_frame(struct interned_output *output, uint32_t frame) {
  stop_lookup_add(&CONTAINER_OF(output, struct heap_instance, output)->lookup, frame);
}

static bool connect_parts(struct heap_instance *instance) {
  struct heap_context *context = instance->context;
  instance->writer = (struct dump_writer){&instance->notes, .config = &instance->config};
  instance->lookup = (struct stop_lookup){&instance->notes, context->symbol_folders,
                                          context->wants_lines, .on_done = on_symbols_written};
  instance->feed.lane = (struct unwind_feed){
      on_batch, context->symbol_folders,
      .limit_bytes = instance->config.message->block_client ? BLOCKING_QUEUE_BYTES : 0};
  instance->waker = handle_new_async(context->loop, on_wake, instance);
  instance->roster = (struct heap_roster){&instance->config, &context->registry, &instance->feed,
                                          &instance->writer, .waker = instance->waker};
  instance->upkeep = handle_new_timer(context->loop, instance);
  instance->dumps = handle_new_timer(context->loop, instance);
  instance->step = handle_new_timer(context->loop, instance);
  return instance->waker && instance->upkeep && instance->dumps && instance->step &&
         unwind_queue_join(context->queue, &instance->feed.lane);
}

struct data_source *heap_instance_start(void *untyped, struct data_source_host *host,
                                        const Pb__DataSourceConfig *source) {
  struct heap_context *context = untyped;
  struct error *error = &context->refusal;
  error_out_of_memory(error);
  struct heap_instance *instance = malloc(sizeof *instance);
  if (!instance) return NULL;
  *instance = (struct heap_instance){{flush, ignore_clear, stop, destroy, end_sampling, hurry},
                                     host,
                                     context,
                                     .cpu_at_start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID)};
  LIST_INSERT_HEAD(&context->instances, instance, link);
  spool_writer_init(&instance->spooler, host->writer);
  instance->output =
      (struct interned_output){&instance->spooler.writer, unwind_queue_frames(context->queue),
                               .keeps_state = true, .on_frame = on_frame};
  trace_notes_init(&instance->notes, &instance->output, HEAP_SOURCE_NAME);
  const struct heap_config *config = &instance->config;
  if (!heap_config_parse(&instance->config, source, error) || !connect_parts(instance)) {
    if (!context->hides_refusals)
      trace_notes_say(&instance->notes, HEAP_SOURCE_NAME " refused its config: %s", error->message);
    destroy(&instance->source);
    return NULL;
  }
  trace_notes_say_each(&instance->notes, &config->warnings);
  heap_roster_take_running(&instance->roster);
  uv_update_time(context->loop);
  uv_timer_start(instance->upkeep, on_upkeep, UPKEEP_MS, UPKEEP_MS);
  if (config->dump_interval_ms)
    uv_timer_start(instance->dumps, on_dump_due, config->dump_phase_ms, config->dump_interval_ms);
  return &instance->source;
}

bool heap_context_init(struct heap_context *context, uv_loop_t *loop, const char *socket_name,
                       struct error *error) {
  file_lift_descriptor_limit();
  *context = (struct heap_context){loop,
                                   unwind_queue_create(loop),
                                   {.on_arrival = on_arrival, .on_departure = on_departure},
                                   .symbol_folders = "",
                                   .wants_lines = true};
  return (context->queue || error_out_of_memory(error)) &&
         heap_registry_listen(&context->registry, loop, socket_name, error);
}

void heap_context_deinit(struct heap_context *context) {
  heap_registry_deinit(&context->registry);
  unwind_queue_destroy(context->queue);
}
