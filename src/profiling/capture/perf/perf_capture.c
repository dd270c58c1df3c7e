#include "src/profiling/capture/perf/perf_capture.h"

#include "src/base/clock.h"
#include "src/base/handle.h"
#include "src/profiling/capture/perf/access.h"
#include "src/profiling/capture/perf/decoder.h"
#include "src/profiling/capture/perf/kernel_limits.h"
#include "src/profiling/capture/perf/rss_trigger.h"
#include "src/tracing/event_names.h"

// A build makes tens of thousands of changes a second, which are not worth a wake-up each.
enum { REST_MS = 1 };

// Waking the unwinder, with its caches cold, costs as much as a hundred samples do. So however
// often the rings are read, a batch that is not full waits this long for more.
enum { MIN_BATCH_MS = 40 };

enum { HASTE_MS = 20, HASTE_LASTS_MS = 1000 };

struct perf_capture {
  struct capture base;
  struct capture_config *config;
  struct trace_notes *notes;
  struct rss_trigger trigger;
  struct event_set events;
  uv_timer_t *tick;
  bool is_resting;  // Whether changes do not wake us.
  uv_timer_t *rest;
  uv_timer_t *haste;  // Runs while a runtime wants its samples soon.
  uint64_t haste_until_ms;
  uv_idle_t *turn;
  bool has_noted_turns;
  bool is_batch_due;
  uint64_t batch_began_at_ms;
  struct decoder decoder;
};

static void take_turn(uv_idle_t *turn) {
  struct perf_capture *perf = turn->data;
  struct stack_copier *copier = perf->events.copier;
  if (!decoder_take_turn(&perf->decoder)) {
    uv_idle_start(turn, take_turn);
    return;
  }
  uv_idle_stop(turn);
  perf->base.reading_since_ms = 0;
  perf->is_batch_due |= copier && copier->operations->wants_memory_back(copier);
  if (perf->is_batch_due) perf->batch_began_at_ms = uv_now(turn->loop);
  perf->base.sink->on_pass(perf->base.sink, perf->is_batch_due);
  perf->is_batch_due = false;
}

static void read_now(struct capture *capture) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  if (!capture->reading_since_ms) capture->reading_since_ms = uv_now(perf->turn->loop);
  decoder_begin_pass(&perf->decoder);
  take_turn(perf->turn);
}

static void read_unless_busy(struct perf_capture *perf, bool is_batch_due) {
  perf->is_batch_due |= is_batch_due;
  if (!perf->base.reading_since_ms) read_now(&perf->base);
}

static bool has_batch_waited(const struct perf_capture *perf) {
  return uv_now(perf->tick->loop) - perf->batch_began_at_ms >= MIN_BATCH_MS;
}

static void poll_counters(struct perf_capture *perf) {
  if (!perf->events.config->poll_period_ms || !perf->events.is_enabled) return;
  VECTOR_EACH (events, &perf->events.cpus) {
    if (!event_set_read_counts(&perf->events, *events)) continue;
    struct sample reading = {clock_ns(CLOCK_BOOTTIME), .cpu = (*events)->number,
                             .counts = (*events)->counts.totals};
    perf->base.sink->on_reading(perf->base.sink, &reading);
  }
}

// Unless the ticks come faster than MIN_BATCH_MS, a kill loses only what is newer than the last
// one.
static void on_tick(uv_timer_t *timer) {
  poll_counters(timer->data);
  read_unless_busy(timer->data,
                   uv_timer_get_repeat(timer) >= MIN_BATCH_MS || has_batch_waited(timer->data));
}

static void on_samples(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
  read_unless_busy(poll->data, has_batch_waited(poll->data));
}

static void on_changes(uv_poll_t *poll, int status, int events);

static void on_polling_again(uv_timer_t *timer) { read_unless_busy(timer->data, false); }

// A ring reports that it is readable only once, and adding it to the loop's set uses that up. So
// what came during the rest is read when that has been done.
static void on_rested(uv_timer_t *timer) {
  struct perf_capture *perf = timer->data;
  perf->is_resting = false;
  uv_timer_start(timer, on_polling_again, REST_MS, 0);
  VECTOR_EACH (events, &perf->events.cpus) {
    uv_poll_t *poll = (*events)->changes.poll;
    if (poll && !uv_is_active((uv_handle_t *)poll)) uv_poll_start(poll, UV_READABLE, on_changes);
  }
}

static void on_changes(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
  struct perf_capture *perf = poll->data;
  uv_poll_stop(poll);
  if (!perf->is_resting) uv_timer_start(perf->rest, on_rested, REST_MS, 0);
  perf->is_resting = true;
  read_unless_busy(perf, false);
}

static bool watch(struct perf_capture *perf, struct event_ring *ring, uv_poll_cb callback) {
  if (ring->fd < 0 || ring->poll) return true;
  ring->poll = handle_new_poll(perf->tick->loop, ring->fd, perf);
  return ring->poll && !uv_poll_start(ring->poll, UV_READABLE, callback);
}

static bool watch_new_rings(struct perf_capture *perf) {
  VECTOR_EACH (events, &perf->events.cpus) {
    if (!watch(perf, &(*events)->samples, on_samples) ||
        !watch(perf, &(*events)->changes, on_changes))
      return false;
  }
  return true;
}

// The first tick comes at random, so that captures which start together do not read together.
static void start(struct capture *capture) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  const struct capture_config *config = perf->events.config;
  uv_update_time(perf->tick->loop);
  uv_timer_start(perf->tick, on_tick,
                 config->poll_period_ms ? 0 : arc4random_uniform(config->read_period_ms),
                 config->poll_period_ms ?: config->read_period_ms);
  event_set_enable(&perf->events);
}

static void flush(struct capture *capture) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  struct stack_copier *copier = perf->events.copier;
  decoder_collect_losses(&perf->decoder);
  if (copier) copier->operations->flush(copier, &perf->events, &capture->losses);
  double share = perf->has_noted_turns ? 1 : event_set_read_running_share(&perf->events);
  if (share >= 1) return;
  perf->has_noted_turns = true;
  trace_notes_say(perf->notes,
                  "more hardware events are in use than the PMU has counters, so these ran for "
                  "%.0f%% of the time, %s; for exact counts, record fewer at once",
                  100 * share,
                  share > 0 ? "and their counts are scaled up to estimates" : "and have no counts");
}

static bool look_ahead(struct capture *capture, pid_t pid, struct address_space **space) {
  return decoder_look_ahead(&((struct perf_capture *)capture)->decoder, pid, space);
}

static void learn_reach(struct capture *capture, pid_t pid, uint32_t bytes, bool was_cut) {
  struct stack_copier *copier = ((struct perf_capture *)capture)->events.copier;
  if (copier) copier->operations->learn_reach(copier, pid, bytes, was_cut);
}

static void on_haste(uv_timer_t *timer) {
  struct perf_capture *perf = timer->data;
  if (uv_now(timer->loop) >= perf->haste_until_ms) uv_timer_stop(timer);
  read_unless_busy(perf, true);
}

static void learn_runtimes(struct capture *capture, const struct runtime_findings *findings) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  struct stack_copier *copier = perf->events.copier;
  VECTOR_EACH (found, &findings->pythons) {
    if (copier) {
      copier->operations->learn_python(copier, found);
    } else {
      trace_notes_say_once(perf->notes,
                           "stacks have no Python frames, since only the capture by BPF copies "
                           "them; `tperf doctor` says what that needs");
    }
  }
  if (!findings->wants_haste) return;
  perf->haste_until_ms = uv_now(perf->haste->loop) + HASTE_LASTS_MS;
  if (!uv_is_active((uv_handle_t *)perf->haste))
    uv_timer_start(perf->haste, on_haste, HASTE_MS, HASTE_MS);
}

static void upkeep(struct capture *capture) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  struct stack_copier *copier = perf->events.copier;
  bool has_missed_changes = event_set_follow_hotplug(&perf->events);
  if (has_missed_changes) {
    watch_new_rings(perf);
    capture->sink->on_lost_changes(capture->sink);
  }
  // A process's cgroup is read later than its sample, when it may have moved.
  if (copier && (has_missed_changes || perf->config->needs_cgroup))
    copier->operations->doubt_verdicts(copier);
  rss_trigger_check(&perf->trigger, perf->notes);
}

static void end_sampling(struct capture *capture) {
  poll_counters((struct perf_capture *)capture);
  event_set_disable(&((struct perf_capture *)capture)->events);
}

static void close_events(struct event_set *set) {
  VECTOR_EACH (events, &set->cpus) {
    handle_close((*events)->samples.poll);
    handle_close((*events)->changes.poll);
  }
  event_set_deinit(set);
  if (set->copier) set->copier->operations->close(set->copier);
  *set = (struct event_set){0};
}

static void close_capture(struct capture *capture) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  close_events(&perf->events);
  handle_close(perf->tick);
  handle_close(perf->rest);
  handle_close(perf->haste);
  handle_close(perf->turn);
  merge_deinit(&perf->decoder.merge);
  rss_trigger_release(&perf->trigger);
  free(perf);
}

// The kernel would use its shortest period anyway, but go on reporting the one that was asked for.
static void keep_above_timer_floor(struct capture_config *config, struct trace_notes *notes) {
  Pb__Timebase *timebase = config->message->timebase;
  uint64_t highest_rate = NS_PER_S / MIN_CLOCK_PERIOD_NS;
  if (!event_spec_is_clock(config->events.items)) return;
  if (config->period && config->period < MIN_CLOCK_PERIOD_NS) {
    config->period = timebase->period = MIN_CLOCK_PERIOD_NS;
  } else if (config->frequency > highest_rate &&
             config->frequency <= (uint64_t)kernel_setting("max_sample_rate")) {
    config->frequency = timebase->frequency = highest_rate;
  } else {
    return;
  }
  trace_notes_say(notes, "sampling every %d ns, since the kernel's timer takes no shorter period",
                  MIN_CLOCK_PERIOD_NS);
}

static bool resolve_events(struct perf_capture *perf, struct error *error) {
  struct capture_config *config = perf->config;
  rss_trigger_prepare(&perf->trigger, config, perf->notes);
  VECTOR_EACH (spec, &config->events) {
    if (!event_spec_resolve(spec, error)) return false;
    if (config->tasks.sees_only_user_time) access_leave_out_kernel(spec);
  }
  keep_above_timer_floor(config, perf->notes);
  return true;
}

static void note_differences(const struct perf_capture *perf) {
  const struct capture_config *config = perf->config;
  const struct event_set *events = &perf->events;
  if (events->failed_cpus) {
    trace_notes_say(perf->notes, "going on without %zu CPUs, under ignore_open_failure: %s",
                    events->failed_cpus, events->first_failure.message);
  }
  if (events->has_reduced_stack) {
    trace_notes_say(perf->notes,
                    "copying %u bytes of each stack, so that a ring of %zu KiB holds enough "
                    "samples; for deeper stacks, %s",
                    events->stack_bytes, events->ring_bytes / KIB,
                    config->ring_pages ? "raise ring_buffer_pages"
                                       : "lower the rate, raise ulimit -l or grant CAP_IPC_LOCK");
  }
  if (events->stack_bytes && config->stack_bytes > 64 * KIB) {
    trace_notes_say(perf->notes,
                    "copying %u bytes of each stack, which is all that the kernel copies; deeper "
                    "stacks need the capture by BPF",
                    events->stack_bytes);
  }
}

bool perf_capture_open_events(struct capture *capture, struct stack_copier *copier,
                              struct error *error) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  if (event_set_open(&perf->events, perf->config, copier, error) &&
      (watch_new_rings(perf) || error_out_of_memory(error))) {
    note_differences(perf);
    return true;
  }
  close_events(&perf->events);
  return false;
}

struct capture *perf_capture_create(struct capture_config *config, struct capture_sink *sink,
                                    uv_loop_t *loop, struct trace_notes *notes,
                                    struct error *error) {
  static const struct capture_operations operations = {start,      read_now,     flush,
                                                       look_ahead, learn_reach,  learn_runtimes,
                                                       upkeep,     end_sampling, close_capture};
  struct perf_capture *perf = calloc(1, sizeof *perf);
  if (!perf) return error_out_of_memory(error), NULL;
  perf->base = (struct capture){&operations, .sink = sink};
  perf->config = config;
  perf->notes = notes;
  perf->decoder.capture = &perf->base;
  perf->decoder.events = &perf->events;
  perf->tick = handle_new_timer(loop, perf);
  perf->rest = handle_new_timer(loop, perf);
  perf->haste = handle_new_timer(loop, perf);
  perf->turn = handle_new_idle(loop, perf);
  if (((perf->tick && perf->rest && perf->haste && perf->turn) || error_out_of_memory(error)) &&
      resolve_events(perf, error))
    return &perf->base;
  close_capture(&perf->base);
  return NULL;
}
