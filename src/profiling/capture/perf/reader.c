#include "src/profiling/capture/perf/reader.h"

#include "src/base/handle.h"

// A build makes tens of thousands of changes a second, which are not worth a wake-up each.
enum { REST_MS = 1 };

// Waking the unwinder, with its caches cold, costs as much as a hundred samples do. So however
// often the rings are read, a batch that is not full waits this long for more.
enum { MIN_BATCH_MS = 40 };

static void take_turn(uv_idle_t *turn) {
  struct reader *reader = turn->data;
  reader->is_reading = !intake_take_turn(reader->intake);
  if (reader->is_reading) {
    uv_idle_start(turn, take_turn);
    return;
  }
  uv_idle_stop(turn);
  if (reader->on_pass(reader) || reader->must_submit) {
    unwind_queue_submit(reader->intake->feed);
    reader->submitted_at_ms = uv_now(turn->loop);
  }
  reader->must_submit = false;
}

uint64_t reader_lag_ms(const struct reader *reader) {
  return reader->is_reading ? uv_now(reader->turn->loop) - reader->reading_since_ms : 0;
}

void reader_read_now(struct reader *reader) {
  if (!reader->is_reading) reader->reading_since_ms = uv_now(reader->turn->loop);
  intake_begin_pass(reader->intake);
  take_turn(reader->turn);
}

static void read_unless_busy(struct reader *reader, bool must_submit) {
  reader->must_submit |= must_submit;
  if (!reader->is_reading) reader_read_now(reader);
}

static bool has_batch_waited(const struct reader *reader) {
  return uv_now(reader->tick->loop) - reader->submitted_at_ms >= MIN_BATCH_MS;
}

// Unless the ticks come faster than that, a kill loses only what is newer than the last one.
static void on_tick(uv_timer_t *timer) {
  struct reader *reader = timer->data;
  const struct event_set *events = reader->intake->events;
  if (events->config->poll_period_ms && events->is_enabled) intake_poll(reader->intake);
  read_unless_busy(reader, uv_timer_get_repeat(timer) >= MIN_BATCH_MS || has_batch_waited(reader));
}

static void on_samples(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
  read_unless_busy(poll->data, has_batch_waited(poll->data));
}

static void on_changes(uv_poll_t *poll, int status, int events);

static void on_rested(uv_timer_t *timer) {
  struct reader *reader = timer->data;
  VECTOR_EACH (events, &reader->intake->events->cpus) {
    uv_poll_t *poll = (*events)->changes.poll;
    if (poll && !uv_is_active((uv_handle_t *)poll)) uv_poll_start(poll, UV_READABLE, on_changes);
  }
}

static void on_changes(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
  struct reader *reader = poll->data;
  uv_poll_stop(poll);
  if (!uv_is_active((uv_handle_t *)reader->rest))
    uv_timer_start(reader->rest, on_rested, REST_MS, 0);
  read_unless_busy(reader, false);
}

static bool watch(struct reader *reader, struct event_ring *ring, uv_poll_cb callback) {
  if (ring->fd < 0 || ring->poll) return true;
  ring->poll = handle_new_poll(reader->tick->loop, ring->fd, reader);
  return ring->poll && !uv_poll_start(ring->poll, UV_READABLE, callback);
}

bool reader_watch_rings(struct reader *reader) {
  VECTOR_EACH (events, &reader->intake->events->cpus) {
    if (!watch(reader, &(*events)->samples, on_samples) ||
        !watch(reader, &(*events)->changes, on_changes))
      return false;
  }
  return true;
}

bool reader_start(struct reader *reader, uv_loop_t *loop, uint64_t phase_ms) {
  const struct event_config *config = reader->intake->events->config;
  reader->tick = handle_new_timer(loop, reader);
  reader->rest = handle_new_timer(loop, reader);
  reader->turn = handle_new_idle(loop, reader);
  return reader->tick && reader->rest && reader->turn && reader_watch_rings(reader) &&
         !uv_timer_start(reader->tick, on_tick, phase_ms,
                         config->poll_period_ms ?: config->read_period_ms);
}

void reader_deinit(struct reader *reader) {
  if (!reader->intake) return;
  VECTOR_EACH (events, &reader->intake->events->cpus) {
    handle_close((*events)->samples.poll);
    handle_close((*events)->changes.poll);
  }
  handle_close(reader->tick);
  handle_close(reader->rest);
  handle_close(reader->turn);
  *reader = (struct reader){0};
}
