#include "src/profiling/common/instance.h"

#include "src/base/file.h"
#include "src/base/handle.h"

enum { UPKEEP_MS = 1000, RETRY_MS = 5 };

#define CALL_KIND(instance, function, ...) \
  (instance)->context->kind->function(instance, ##__VA_ARGS__)

static void on_step(uv_timer_t *timer);

static void on_looked_up(struct stop_lookup *lookup) {
  struct instance *instance = CONTAINER_OF(lookup, struct instance, lookup);
  instance->state = INSTANCE_EMPTYING;
  uv_timer_start(instance->step, on_step, 0, 0);
}

static void on_step(uv_timer_t *timer) {
  struct instance *instance = timer->data;
  instance->output.writer->flush(instance->output.writer);
  bool is_empty = spool_writer_is_empty(&instance->spooler);
  if (!is_empty) uv_timer_start(timer, on_step, RETRY_MS, 0);
  if (is_empty && instance->flush_to_answer) {
    instance->host->on_flushed(instance->host, instance->flush_to_answer);
    instance->flush_to_answer = 0;
  }
  bool is_overdue = uv_now(timer->loop) > instance->stopped_at_ms + instance->stop_timeout_ms;
  if (instance->state == INSTANCE_WRITTEN) {
    CALL_KIND(instance, close);
    instance->state = INSTANCE_LOOKING_UP;
    unwind_queue_take_helper(&instance->feed, &instance->lookup.query.helper);
    if (!stop_lookup_write(&instance->lookup, timer->loop, instance->stopped_at_ms,
                           instance->stop_timeout_ms))
      on_looked_up(&instance->lookup);
  } else if (instance->state == INSTANCE_EMPTYING && instance->is_stop_asked &&
             !instance->ended.is_open && (is_empty || is_overdue)) {
    instance->host->on_stopped(instance->host);
  }
}

static void close_ended_part(struct ended_part *ended) {
  if (!ended->is_open) return;
  stop_lookup_deinit(&ended->lookup);
  interned_output_deinit(&ended->output);
  ended->is_open = false;
}

static void on_part_looked_up(struct stop_lookup *lookup) {
  struct instance *instance = CONTAINER_OF(lookup, struct instance, ended.lookup);
  close_ended_part(&instance->ended);
  instance->host->on_part_complete(instance->host);
  if (instance->state == INSTANCE_EMPTYING) uv_timer_start(instance->step, on_step, 0, 0);
}

// The frames that the old trace has asked about go with it.
static void start_next_part(struct instance *instance) {
  struct ended_part *ended = &instance->ended;
  struct stop_lookup *lookup = &instance->lookup;
  CALL_KIND(instance, end_part);
  struct trace_writer *writer = instance->host->on_part_ended(instance->host);
  if (!writer) return;
  *ended = (struct ended_part){
      {writer, .table = instance->output.table}, instance->notes, *lookup, ended->timeout_ms, true};
  ended->notes.output = &ended->output;
  ended->notes.skips_log = instance->has_ended_a_part;  // The log would repeat itself.
  instance->has_ended_a_part = true;
  ended->lookup.remedy = "give --rotate a longer time";
  ended->lookup.notes = &ended->notes;
  ended->lookup.on_done = on_part_looked_up;
  *lookup = (struct stop_lookup){lookup->notes, lookup->frames, lookup->on_done,
                                 .remedy = lookup->remedy};
  interned_output_start_sequence(&instance->output);
  uv_loop_t *loop = instance->context->loop;
  if (!stop_lookup_write(&ended->lookup, loop, uv_now(loop), ended->timeout_ms))
    on_part_looked_up(&ended->lookup);
}

static void pass_markers(struct instance *instance) {
  while (instance->markers.count &&
         instance->markers.items->after_batches <= instance->batches_back) {
    struct marker marker = instance->markers.items[0];
    memmove(instance->markers.items, instance->markers.items + 1,
            --instance->markers.count * sizeof marker);
    instance->totals.read += marker.queued_totals.read;
    instance->totals.skipped += marker.queued_totals.skipped;
    instance->totals.out_of_scope += marker.queued_totals.out_of_scope;
    if (marker.ends_part) start_next_part(instance);
    if (!marker.ends_part) CALL_KIND(instance, on_marker, marker.is_last);
    instance->output.writer->flush(instance->output.writer);
    instance->flush_to_answer = marker.flush_request ?: instance->flush_to_answer;
    uv_timer_start(instance->step, on_step, 0, 0);
    if (!marker.is_last) continue;
    instance->state = INSTANCE_WRITTEN;
    uv_timer_stop(instance->upkeep);
  }
}

// Without the memory for a marker, the next call tries again.
void instance_mark(struct instance *instance, bool is_drained) {
  bool is_last = is_drained && instance->state == INSTANCE_DRAINING;
  bool ends_part = instance->has_part_to_mark && instance->state == INSTANCE_RUNNING;
  if (!(is_last || instance->flush_to_mark || ends_part) ||
      !VECTOR_RESERVE(&instance->markers, instance->markers.count + 1))
    return;
  if (is_last) instance->state = INSTANCE_UNWINDING;
  unwind_queue_submit(&instance->feed);
  instance->markers.items[instance->markers.count++] =
      (struct marker){instance->batches_back + instance->feed.batches_out, instance->flush_to_mark,
                      is_last, instance->queued_totals, ends_part};
  instance->flush_to_mark = 0;
  instance->has_part_to_mark = false;
  instance->queued_totals = (struct sample_totals){0};
  if (ends_part) CALL_KIND(instance, mark_part);
  pass_markers(instance);
}

// What a last batch has led to, such as a thread's full name, must come before the end.
static void submit_sequel(struct instance *instance) {
  if (instance->state != INSTANCE_UNWINDING || !instance->feed.open) return;
  bool is_at_end = false;
  VECTOR_EACH (marker, &instance->markers) marker->after_batches += is_at_end |= marker->is_last;
  unwind_queue_submit(&instance->feed);
}

static void on_batch(struct unwind_feed *feed, const struct unwind_batch *batch) {
  struct instance *instance = CONTAINER_OF(feed, struct instance, feed);
  const struct buffer *notes = &batch->findings.notes;
  for (struct cursor rest = cursor_over(notes->data, notes->size); rest.left;)
    trace_notes_say_once(&instance->notes, cursor_string(&rest));
  CALL_KIND(instance, write_batch, batch);
  instance->output.writer->commit(instance->output.writer);
  if (!spool_writer_is_empty(&instance->spooler)) uv_timer_start(instance->step, on_step, 0, 0);
  submit_sequel(instance);
  instance->batches_back++;
  pass_markers(instance);
}

static void flush(struct data_source *source, uint64_t request_id) {
  struct instance *instance = instance_of(source);
  instance->flush_to_mark = request_id;
  if (instance->state <= INSTANCE_DRAINING) {
    CALL_KIND(instance, read);
  } else {
    instance_mark(instance, false);
  }
}

static void end_part(struct data_source *source, uint32_t timeout_ms) {
  struct instance *instance = instance_of(source);
  if (instance->state != INSTANCE_RUNNING) return;
  instance->has_part_to_mark = true;
  instance->ended.timeout_ms = timeout_ms;
  CALL_KIND(instance, read);
}

static void on_stop_deadline(uv_timer_t *timer) {
  CALL_KIND((struct instance *)timer->data, give_up);
}

// At its time-out the host would end the trace without the last samples, and without a word of
// them. So the last fifth of that time is kept for writing.
static void drain(struct instance *instance) {
  instance->stopped_at_ms = uv_now(instance->context->loop);
  if (instance->state != INSTANCE_RUNNING) return;
  instance->state = INSTANCE_DRAINING;
  uv_timer_start(instance->upkeep, on_stop_deadline, instance->stop_timeout_ms * UINT64_C(8) / 10,
                 RETRY_MS);
  CALL_KIND(instance, end_sampling);
  CALL_KIND(instance, read);
}

void instance_stop_early(struct instance *instance, const char *cause) {
  trace_notes_say(&instance->notes, "stopping early: %s", cause);
  drain(instance);
}

static void stop(struct data_source *source) {
  struct instance *instance = instance_of(source);
  instance->is_stop_asked = true;
  drain(instance);
  if (instance->state == INSTANCE_EMPTYING) uv_timer_start(instance->step, on_step, 0, 0);
}

static void end_sampling(struct data_source *source) {
  if (instance_of(source)->state == INSTANCE_RUNNING) CALL_KIND(instance_of(source), end_sampling);
}

static void cancel_lookup(struct data_source *source) {
  instance_of(source)->stop_timeout_ms = 0;
  stop_lookup_end_now(&instance_of(source)->lookup);
  if (instance_of(source)->ended.is_open) stop_lookup_end_now(&instance_of(source)->ended.lookup);
}

static void clear_incremental_state(struct data_source *source) {
  struct interned_output *output = &instance_of(source)->output;
  if (!output->keeps_state) interned_output_clear(output);
  instance_of(source)->needs_standalone_packets = output->keeps_state;
}

static void destroy(struct data_source *source) {
  struct instance *instance = instance_of(source);
  if (instance->state < INSTANCE_LOOKING_UP) CALL_KIND(instance, close);
  handle_close(instance->upkeep);
  handle_close(instance->step);
  close_ended_part(&instance->ended);
  stop_lookup_deinit(&instance->lookup);
  CALL_KIND(instance, deinit);
  interned_output_deinit(&instance->output);
  unwind_queue_leave(&instance->feed);
  spool_writer_deinit(&instance->spooler);
  VECTOR_FREE(&instance->markers);
  free(instance);
}

static void on_frame(struct interned_output *output, uint32_t frame) {
  stop_lookup_add(&CONTAINER_OF(output, struct instance, output)->lookup, frame);
}

static void on_upkeep(uv_timer_t *timer) { CALL_KIND((struct instance *)timer->data, upkeep); }

bool instance_connect(struct instance *instance, const struct frame_options *frames,
                      const struct buffer *warnings, struct error *error) {
  struct instance_context *context = instance->context;
  instance->lookup = (struct stop_lookup){&instance->notes, frames, on_looked_up,
                                          .remedy = "raise data_source_stop_timeout_ms"};
  instance->feed = (struct unwind_feed){on_batch, frames->symbol_folders,
                                        .uses_runtimes = !frames->hides_runtimes};
  instance->upkeep = handle_new_timer(context->loop, instance);
  instance->step = handle_new_timer(context->loop, instance);
  if (!instance->upkeep || !instance->step || !unwind_queue_join(context->queue, &instance->feed))
    return error_out_of_memory(error);
  for (struct cursor rest = cursor_over(warnings->data, warnings->size); rest.left;)
    trace_notes_say(&instance->notes, "%s", cursor_string(&rest));
  return true;
}

struct data_source *instance_open(struct instance_context *context, struct data_source_host *host,
                                  const Pb__DataSourceConfig *source, void *config,
                                  uint32_t stop_timeout_ms, struct error *error) {
  const struct instance_kind *kind = context->kind;
  struct instance *instance = calloc(1, kind->bytes);
  if (!instance) return error_out_of_memory(error), NULL;
  *instance = (struct instance){
      {flush, clear_incremental_state, stop, destroy, end_sampling, cancel_lookup, end_part},
      host,
      context,
      .stop_timeout_ms = stop_timeout_ms ?: DEFAULT_STOP_TIMEOUT_MS};
  spool_writer_init(&instance->spooler, host->writer);
  instance->output = (struct interned_output){
      kind->keeps_state ? &instance->spooler.writer : host->writer, &context->queue->frames,
      .keeps_state = kind->keeps_state, .on_frame = on_frame};
  instance->notes = (struct trace_notes){&instance->output, .track_name = kind->name};
  arc4random_buf(&instance->notes.track_uuid, sizeof instance->notes.track_uuid);
  if (!kind->open(instance, source, config, error)) {
    if (source)
      trace_notes_say(&instance->notes, "%s refused its config: %s", kind->name, error->message);
    destroy(&instance->source);
    return NULL;
  }
  uv_update_time(context->loop);
  uv_timer_start(instance->upkeep, on_upkeep, UPKEEP_MS, UPKEEP_MS);
  return &instance->source;
}

struct data_source *instance_start(void *context, struct data_source_host *host,
                                   const Pb__DataSourceConfig *source) {
  struct error refusal;
  return instance_open(context, host, source, NULL, source->stop_timeout_ms, &refusal);
}

bool instance_context_init(struct instance_context *context, const struct instance_kind *kind,
                           uv_loop_t *loop, struct error *error) {
  file_lift_descriptor_limit();
  *context = (struct instance_context){kind, loop, .queue = unwind_queue_create(loop)};
  return context->queue || error_out_of_memory(error);
}

void instance_context_deinit(struct instance_context *context) {
  unwind_queue_destroy(context->queue);
}
