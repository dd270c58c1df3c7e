#include "src/profiling/memory/instance.h"

#include "src/base/clock.h"
#include "src/base/handle.h"
#include "src/tracing/trace_fields.h"

// A program that waits for room loses nothing by a short queue.
#define BLOCKING_QUEUE_BYTES (16 * MIB)

enum {
  // A file gets a draft of the profile this often, or more seldom to keep its cost to a fiftieth.
  DRAFT_EVERY_MS = 250,
  DRAFT_REST_FACTOR = 50,
  DUMPS_PER_AGE = 20,
};

struct heap_instance {
  struct instance base;
  struct heap_config config;
  struct heap_target_set targets;
  struct dump_writer writer;
  uint64_t cpu_at_start_ns, started_at_ms;
  uv_timer_t *dumps;
  uv_timer_t *drafts;
  bool is_draft_stale;
  LIST_ENTRY(heap_instance) link;
};

struct heap_process_counts heap_instance_count_processes(const struct instance *instance) {
  return ((const struct heap_instance *)instance)->targets.counts;
}

// A target that is left with records stays due, and is read when a batch comes back.
// Returns whether all have ended and been read to their end.
static bool read_targets(struct heap_instance *heap, bool reads_all) {
  struct unwind_feed *feed = &heap->base.feed;
  bool are_all_drained = true;
  struct heap_target *target;
  LIST_FOREACH(target, &heap->targets.list, link) {
    if (target->is_drained) continue;
    if (atomic_exchange(&target->channel.is_due, false) || reads_all || target->ending) {
      if (!heap_target_read(target, feed)) {
        target->channel.is_due = true;
      } else if (target->ending) {
        target->is_drained =
            heap_feed_add(feed, (struct heap_entry){HEAP_ENTRY_END, .target = target});
        if (target->is_drained) heap_target_detach(target);
      }
    }
    are_all_drained &= target->is_drained;
  }
  return are_all_drained;
}

static void queue_dumps(struct heap_instance *heap, enum heap_entry_kind kind) {
  struct heap_entry dump = {kind, .time_ns = clock_ns(CLOCK_MONOTONIC_COARSE)};
  LIST_FOREACH(dump.target, &heap->targets.list, link) {
    if (!dump.target->ending) heap_feed_add(&heap->base.feed, dump);
  }
}

static void measure_memory(struct heap_instance *heap, bool is_last) {
  struct heap_target *target;
  LIST_FOREACH(target, &heap->targets.list, link) {
    if (!target->ending && heap_target_read(target, &heap->base.feed))
      heap_target_measure(target, &heap->base.feed, is_last);
  }
}

// A peak may still move, and what a dump has said cannot be taken back.
static void read_all(struct instance *instance) {
  struct heap_instance *heap = (struct heap_instance *)instance;
  bool are_all_drained = read_targets(heap, true);
  if (instance->host->is_flush_for_snapshot && !heap->config.dumps_at_peak)
    queue_dumps(heap, HEAP_ENTRY_WHOLE_DUMP);
  instance_mark(instance, are_all_drained);
}

// While the unwinder is busy a batch fills up, so that the memory in flight is well used. Each
// batch that comes back wakes us again.
static void on_wake(uv_async_t *waker) {
  struct heap_instance *heap = waker->data;
  instance_mark(&heap->base, read_targets(heap, false));
  if (heap->base.feed.batches_out < 2) unwind_queue_submit(&heap->base.feed);
}

static void finish_target(struct heap_instance *heap, struct heap_target *target) {
  dump_writer_dump(&heap->writer, target, MAX(target->ended_at_ns, target->dumped_at_ns),
                   DUMP_LAST);
  heap_target_set_explain_unseen(&heap->targets, target);
  heap->targets.counts.cut_short += target->ending >= ENDED_BY_OVERRUN;
  LIST_REMOVE(target, link);
  heap_target_destroy(target);
}

static void count_allocation(struct heap_instance *heap, const struct heap_entry *entry,
                             struct frame_stack stack) {
  struct heap_target *target = entry->target;
  if (stack.end == STACK_NO_MAPPING)
    heap_target_ask_for_mappings(target, uv_now(heap->base.context->loop));
  target->is_past_limit = target->is_past_limit || !dump_writer_count(&heap->writer, entry, stack);
  if (target->is_past_limit) heap_target_end(target, ENDED_BY_LIMIT);
  heap->base.totals.read++;
  ++*(target->is_past_limit ? &heap->base.totals.skipped : &heap->base.totals.written);
}

// The library cannot find a runtime that is loaded later, as in a plug-in.
static void offer_layout(struct heap_instance *heap, const struct found_runtime *found) {
  struct heap_target *target;
  LIST_FOREACH(target, &heap->targets.list, link) {
    struct heap_control *control = target->channel.reader.control;
    if (target->pid != found->pid || target->ending || control->has_layout ||
        address_space_find_vdso(target->space) != found->vdso)
      continue;
    control->layout = found->layout;
    control->has_layout = true;
  }
}

static void write_batch(struct instance *instance, const struct unwind_batch *batch) {
  struct heap_instance *heap = (struct heap_instance *)instance;
  VECTOR_EACH (found, &batch->findings.found) offer_layout(heap, found);
  struct cursor results = cursor_over(batch->results.data, batch->results.size);
  for (size_t offset = 0; offset < batch->entries.size; offset += sizeof(struct heap_entry)) {
    const struct heap_entry *entry = (const struct heap_entry *)(batch->entries.data + offset);
    if (entry->kind == HEAP_ENTRY_ALLOCATION)
      count_allocation(heap, entry, frame_table_take_stack(instance->output.table, &results));
    if (entry->kind == HEAP_ENTRY_FREE && !entry->target->is_past_limit)
      heap_usage_free(&entry->target->usage, entry->sequence, entry->is_temporary);
    if (entry->kind == HEAP_ENTRY_RESIZE && !entry->target->is_past_limit)
      heap_usage_resize(&entry->target->usage, entry->sequence, (int64_t)entry->size);
    if (entry->kind == HEAP_ENTRY_MEASURE) {
      entry->target->unseen.measured_bytes = entry->size;
      entry->target->unseen.explained_bytes = entry->target->usage.live_bytes;
    }
    if (entry->kind == HEAP_ENTRY_DUMP || entry->kind == HEAP_ENTRY_WHOLE_DUMP)
      dump_writer_dump(&heap->writer, entry->target, entry->time_ns,
                       entry->kind == HEAP_ENTRY_DUMP ? DUMP_CHANGES : DUMP_WHOLE);
    if (entry->kind == HEAP_ENTRY_END) finish_target(heap, entry->target);
  }
  heap->is_draft_stale = true;
  uv_async_send(heap->targets.waker);
}

static void on_marker(struct instance *instance, bool is_last) {
  if (is_last && !instance->context->has_summary)
    heap_target_set_explain_missing(&((struct heap_instance *)instance)->targets);
}

// While the service is behind, a later dump says all that this one would.
static void on_dump_due(uv_timer_t *timer) {
  struct heap_instance *heap = timer->data;
  uint64_t age_ms = uv_now(timer->loop) - heap->started_at_ms;
  if (heap->config.dumps_ever_more_seldom)
    uv_timer_start(timer, on_dump_due, MAX(heap->config.dump_interval_ms, age_ms / DUMPS_PER_AGE),
                   0);
  if (!spool_writer_is_empty(&heap->base.spooler)) return;
  measure_memory(heap, false);
  read_targets(heap, true);
  queue_dumps(heap, heap->base.needs_standalone_packets ? HEAP_ENTRY_WHOLE_DUMP : HEAP_ENTRY_DUMP);
  heap->base.needs_standalone_packets = false;
  unwind_queue_submit(&heap->base.feed);
}

static void write_draft(void *context) {
  struct heap_instance *heap = context;
  dump_writer_draft(&heap->writer, LIST_FIRST(&heap->targets.list),
                    clock_ns(CLOCK_MONOTONIC_COARSE));
}

// The draft is the profile that a file is left with if we are killed.
static void on_draft_due(uv_timer_t *timer) {
  struct heap_instance *heap = timer->data;
  struct trace_writer *file = heap->base.host->writer;
  uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  if (heap->config.dumps_at_peak) measure_memory(heap, false);
  if (heap->is_draft_stale) file->replace_draft(file, write_draft, heap);
  heap->is_draft_stale = false;
  uint64_t rest_ms = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) * DRAFT_REST_FACTOR / NS_PER_MS;
  uv_timer_start(timer, on_draft_due, MAX(rest_ms, DRAFT_EVERY_MS), 0);
}

static void end_all(struct heap_instance *heap, enum heap_ending ending) {
  heap->targets.is_closed = true;
  uv_timer_stop(heap->dumps);
  struct heap_target *target;
  LIST_FOREACH(target, &heap->targets.list, link) heap_target_end(target, ending);
  uv_async_send(heap->targets.waker);
}

static void end_sampling(struct instance *instance) {
  measure_memory((struct heap_instance *)instance, true);
  end_all((struct heap_instance *)instance, ENDED_BY_STOP);
}

// Each target's last dump has what was counted so far.
static void give_up(struct instance *instance) {
  struct heap_instance *heap = (struct heap_instance *)instance;
  struct heap_target *target;
  end_all(heap, ENDED_BY_DEADLINE);
  LIST_FOREACH(target, &heap->targets.list, link) target->is_past_limit = true;
  unwind_queue_give_up(&instance->feed);
  while ((target = LIST_FIRST(&heap->targets.list))) finish_target(heap, target);
  instance_mark(instance, true);
}

static void upkeep(struct instance *instance) {
  struct heap_instance *heap = (struct heap_instance *)instance;
  measure_memory(heap, false);
  heap_target_set_explain_sandboxed(&heap->targets);
  const struct heap_config *config = &heap->config;
  uint64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - heap->cpu_at_start_ns;
  const char *guardrail =
      config->max_memory_kb && proc_read_own_memory_kb() > config->max_memory_kb
          ? "the profiler has passed max_heapprofd_memory_kb; raise it or sampling_interval_bytes"
      : config->max_cpu_seconds && cpu_ns / NS_PER_S >= config->max_cpu_seconds
          ? "the profiler has passed max_heapprofd_cpu_secs; raise it or sampling_interval_bytes"
      : instance->spooler.has_overflowed
          ? "the service has stopped taking the profile; check that it runs"
          : NULL;
  if (!guardrail || heap->targets.is_closed) return;
  end_all(heap, ENDED_BY_GUARDRAIL);
  instance_stop_early(instance, guardrail);
}

static bool open_instance(struct instance *instance, const Pb__DataSourceConfig *source,
                          void *given, struct error *error) {
  struct heap_instance *heap = (struct heap_instance *)instance;
  struct heap_context *context = (struct heap_context *)instance->context;
  struct heap_config *config = &heap->config;
  LIST_INSERT_HEAD(&context->instances, heap, link);
  heap->cpu_at_start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
  if (given) *config = *(struct heap_config *)given;
  if (source && !heap_config_parse(config, source, error)) return false;
  labels_pack(&instance->output.labels, &config->labels);
  if (!instance_connect(instance, &config->frames, &config->warnings, error)) return false;
  if (config->waits_for_room) instance->feed.limit_bytes = BLOCKING_QUEUE_BYTES;
  heap->writer = (struct dump_writer){&instance->notes, .config = config};
  if (instance->output.writer->may_wrap) instance->lookup.missing_build_id = STAND_IN_BUILD_ID;
  heap->targets =
      (struct heap_target_set){config, &context->registry, &instance->feed, &heap->writer,
                               .waker = handle_new_async(context->base.loop, on_wake, heap)};
  heap->dumps = handle_new_timer(context->base.loop, heap);
  heap->drafts = handle_new_timer(context->base.loop, heap);
  if (!heap->targets.waker || !heap->dumps || !heap->drafts) return error_out_of_memory(error);
  heap_target_set_add_running(&heap->targets);
  uv_update_time(context->base.loop);
  heap->started_at_ms = uv_now(context->base.loop);
  if (config->dump_interval_ms)
    uv_timer_start(heap->dumps, on_dump_due, config->dump_phase_ms, config->dump_interval_ms);
  if (instance->host->writer->replace_draft)
    uv_timer_start(heap->drafts, on_draft_due, DRAFT_EVERY_MS, 0);
  return true;
}

static void close_instance(struct instance *instance) {
  struct heap_instance *heap = (struct heap_instance *)instance;
  LIST_REMOVE(heap, link);
  heap_target_set_deinit(&heap->targets);
  handle_close(heap->targets.waker);
  handle_close(heap->dumps);
  handle_close(heap->drafts);
}

static void deinit(struct instance *instance) {
  struct heap_instance *heap = (struct heap_instance *)instance;
  dump_writer_deinit(&heap->writer);
  heap_config_deinit(&heap->config);
}

static void on_introduction(struct heap_registry *registry, struct heap_introduction introduction) {
  struct heap_context *context = CONTAINER_OF(registry, struct heap_context, registry);
  AUTO_BUFFER struct buffer cmdline = {0};
  if (*introduction.program) {
    buffer_append_string(&cmdline, introduction.program);
  } else if (!LIST_EMPTY(&context->instances)) {
    proc_read_cmdline(&(struct proc){0}, introduction.pid, &cmdline);
  }
  struct heap_instance *heap;
  LIST_FOREACH(heap, &context->instances, link) {
    heap_target_set_offer(&heap->targets, introduction, &cmdline);
  }
}

// The ring outlives its process, and is read to the end.
static void on_departure(struct heap_process *process) {
  struct heap_target *target = process->target;
  if (!target) return;
  heap_target_end(target, ENDED_BY_EXIT);
  target->process = NULL;
  on_wake(target->set->waker);
}

bool heap_context_init(struct heap_context *context, uv_loop_t *loop, const char *socket_name,
                       struct error *error) {
  // dump_writer.h says why it keeps its state.
  static const struct instance_kind kind = {HEAP_SOURCE_NAME,
                                            sizeof(struct heap_instance),
                                            .keeps_state = true,
                                            open_instance,
                                            read_all,
                                            write_batch,
                                            on_marker,
                                            upkeep,
                                            end_sampling,
                                            give_up,
                                            close_instance,
                                            deinit};
  *context = (struct heap_context){
      .registry = {.on_introduction = on_introduction, .on_departure = on_departure}};
  return instance_context_init(&context->base, &kind, loop, error) &&
         heap_registry_listen(&context->registry, loop, socket_name, error);
}

void heap_context_deinit(struct instance_context *base) {
  heap_registry_deinit(&((struct heap_context *)base)->registry);
  instance_context_deinit(base);
}
