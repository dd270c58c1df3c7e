#include "src/profiling/capture/perf/perf_capture.h"

#include <errno.h>
#include <inttypes.h>

#include "src/base/clock.h"
#include "src/base/handle.h"
#include "src/profiling/capture/perf/access.h"
#include "src/profiling/capture/perf/decoder.h"
#include "src/profiling/capture/perf/kernel_limits.h"
#include "src/profiling/capture/perf/rss_trigger.h"
#include "src/profiling/capture/perf/task_search.h"
#include "src/profiling/runtimes/runtimes.h"
#include "src/tracing/event_names.h"

// A build makes tens of thousands of changes a second, which are not worth a wake-up each. So while
// changes keep coming, a timer reads them. Its pause is longer if they have long been only of
// processes out of scope, are too few to fill a ring, and a copier has memory to spare.
enum { CHANGES_PAUSE_MS = 1, STRANGERS_PAUSE_MS = 4, STRANGERS_AFTER_MS = 200 };
#define FEW_CHANGES_BYTES (CHANGES_RING_BYTES / 8)

// Waking the unwinder, with its caches cold, costs as much as a hundred samples do. So however
// often the rings are read, a batch that is not full waits this long for more.
enum { MIN_BATCH_MS = 40 };

enum { PROMPT_READ_MS = 20, FASTEST_READ_MS = 2, PROMPT_READS_LAST_MS = 1000 };

// A fork that began before its parent had events shows in /proc only once it has copied the
// parent's memory. So we look for tasks again, each time after four times as long.
enum { FIRST_SEARCH_MS = 25, LAST_SEARCH_MS = 400 };

// A sampling event on each CPU. A wall-clock profile has two: its clock, and the switches.
struct reader {
  struct capture_config *config;
  struct event_set events;
  struct decoder decoder;
};

#define EACH_READER(reader, perf)                  \
  for (struct reader * (reader) = (perf)->readers; \
       (reader) < (perf)->readers + (perf)->reader_count; (reader)++)

#define EACH_COPIER(copier, perf) \
  EACH_READER(reader, perf)       \
  for (struct stack_copier * (copier) = reader->events.copier; (copier); (copier) = NULL)

struct perf_capture {
  struct capture base;
  struct capture_config *config;
  struct trace_notes *notes;
  struct rss_trigger trigger;
  struct reader readers[2];
  size_t reader_count;
  struct merge merge;
  struct capture_config switches;  // The config of the second reader.
  uv_timer_t *tick;
  bool are_changes_paused;  // Meanwhile a change does not wake the loop.
  uv_timer_t *changes_pause;
  uint64_t changes_bytes;   // Written so far, when the pause began.
  uint64_t wanted_changes;  // The sink's count then.
  uint64_t hurried_at_ms;   // When there last was a reason for the short pause.
  uv_timer_t *prompt_read;  // Runs while a runtime must read its samples soon.
  uint64_t prompt_reads_until_ms, fastest_reads_until_ms;
  uv_idle_t *turn;
  struct task_search search;
  uv_timer_t *searcher;
  uint64_t search_delay_ms;
  bool has_noted_multiplexing;
  int64_t rate_limit;  // The kernel's at the start, until we have noted that it fell.
  bool is_batch_due;
  bool is_pass_due;  // A ring woke us during a pass, which takes only what is older than itself.
  uint64_t batch_began_at_ms;
};

static void begin_next_pass(uv_idle_t *turn);

static void take_turn(uv_idle_t *turn) {
  struct perf_capture *perf = turn->data;
  if (!decoder_take_turn(&perf->merge, &perf->base)) {
    uv_idle_start(turn, take_turn);
    return;
  }
  uv_idle_stop(turn);
  perf->base.reading_since_ms = 0;
  EACH_READER(reader, perf) decoder_end_pass(&reader->decoder);
  task_search_announce(&perf->search, perf->base.sink, perf->config->clock);
  EACH_COPIER(copier, perf) {
    if (!copier->operations->is_short_of_memory(copier)) continue;
    perf->is_batch_due = true;
    perf->hurried_at_ms = uv_now(turn->loop);
  }
  if (perf->is_batch_due) perf->batch_began_at_ms = uv_now(turn->loop);
  perf->base.sink->on_pass(perf->base.sink, perf->is_batch_due);
  perf->is_batch_due = false;
  if (perf->is_pass_due) uv_idle_start(turn, begin_next_pass);
}

static void read_now(struct capture *capture) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  if (!capture->reading_since_ms) capture->reading_since_ms = uv_now(perf->turn->loop);
  perf->is_pass_due = false;
  uv_idle_stop(perf->turn);
  uint64_t now_ns = clock_ns(perf->config->clock);
  EACH_READER(reader, perf) decoder_begin_pass(&reader->decoder, &perf->merge, now_ns);
  capture->read_until_ns = now_ns;
  merge_begin(&perf->merge, perf->readers->events.is_enabled ? now_ns : UINT64_MAX);
  take_turn(perf->turn);
}

static void begin_next_pass(uv_idle_t *turn) { read_now(turn->data); }

static void read_when_free(struct perf_capture *perf, bool is_batch_due) {
  perf->is_batch_due |= is_batch_due;
  perf->is_pass_due = true;
  if (!perf->base.reading_since_ms) read_now(&perf->base);
}

static bool has_batch_waited(const struct perf_capture *perf) {
  return uv_now(perf->tick->loop) - perf->batch_began_at_ms >= MIN_BATCH_MS;
}

static void poll_counters(struct perf_capture *perf) {
  if (!perf->readers->events.config->poll_period_ms || !perf->readers->events.is_enabled) return;
  VECTOR_EACH (events, &perf->readers->events.cpus) {
    if (!event_set_read_counts(&perf->readers->events, *events)) continue;
    struct sample reading = {clock_ns(CLOCK_BOOTTIME), .cpu = (*events)->number,
                             .counts = (*events)->counts.totals};
    perf->base.sink->on_reading(perf->base.sink, &reading);
  }
}

// Unless the ticks come faster than MIN_BATCH_MS, a kill loses only what is newer than the last
// one.
static void on_tick(uv_timer_t *timer) {
  poll_counters(timer->data);
  read_when_free(timer->data,
                 uv_timer_get_repeat(timer) >= MIN_BATCH_MS || has_batch_waited(timer->data));
}

static void on_samples(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
  read_when_free(poll->data, has_batch_waited(poll->data));
}

static void on_changes(uv_poll_t *poll, int status, int events);

static void on_polling_again(uv_timer_t *timer) { read_when_free(timer->data, false); }

static void watch_changes(struct perf_capture *perf, bool is_watching) {
  perf->are_changes_paused = !is_watching;
  EACH_READER(reader, perf) {
    VECTOR_EACH (events, &reader->events.cpus) {
      uv_poll_t *poll = (*events)->changes.poll;
      if (poll && is_watching) uv_poll_start(poll, UV_READABLE, on_changes);
      if (poll && !is_watching) uv_poll_stop(poll);
    }
  }
}

// How many bytes of changes have come since the last call.
static uint64_t count_new_changes(struct perf_capture *perf) {
  uint64_t old_bytes = perf->changes_bytes;
  perf->changes_bytes = 0;
  VECTOR_EACH (events, &perf->readers->events.cpus) {
    const struct ring *ring = &(*events)->changes.source.ring;
    if (ring->control) perf->changes_bytes += ring_head(ring);
  }
  return perf->changes_bytes - old_bytes;
}

static void on_pause_over(uv_timer_t *timer);

static void read_changes_and_pause(struct perf_capture *perf, uint64_t new_bytes) {
  uint64_t now_ms = uv_now(perf->changes_pause->loop);
  read_when_free(perf, false);
  if (perf->wanted_changes != perf->base.sink->wanted_changes || perf->base.reading_since_ms)
    perf->hurried_at_ms = now_ms;
  perf->wanted_changes = perf->base.sink->wanted_changes;
  bool can_wait =
      now_ms > perf->hurried_at_ms + STRANGERS_AFTER_MS && new_bytes < FEW_CHANGES_BYTES;
  uv_timer_start(perf->changes_pause, on_pause_over,
                 can_wait ? STRANGERS_PAUSE_MS : CHANGES_PAUSE_MS, 0);
}

// A ring reports that it is readable only once, and adding it to the loop's set uses that up. So
// what came during the pause is read when that has been done.
static void on_pause_over(uv_timer_t *timer) {
  struct perf_capture *perf = timer->data;
  uint64_t new_bytes = count_new_changes(perf);
  if (new_bytes) return read_changes_and_pause(perf, new_bytes);
  watch_changes(perf, true);
  uv_timer_start(timer, on_polling_again, CHANGES_PAUSE_MS, 0);
}

static void on_changes(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
  struct perf_capture *perf = poll->data;
  watch_changes(perf, false);
  read_changes_and_pause(perf, count_new_changes(perf));
}

static bool watch(struct perf_capture *perf, struct event_ring *ring, uv_poll_cb callback) {
  if (ring->fd < 0 || ring->poll) return true;
  ring->poll = handle_new_poll(perf->tick->loop, ring->fd, perf);
  return ring->poll && !uv_poll_start(ring->poll, UV_READABLE, callback);
}

static bool watch_new_rings(struct perf_capture *perf, struct event_set *set) {
  VECTOR_EACH (events, &set->cpus) {
    if (!watch(perf, &(*events)->samples, on_samples) ||
        !watch(perf, &(*events)->changes, on_changes))
      return false;
  }
  return true;
}

static bool add_thread(void *context, pid_t tid) {
  EACH_READER(reader, (struct perf_capture *)context) {
    if (!event_set_add_thread(&reader->events, tid)) return false;
  }
  return true;
}

static void search_tasks(uv_timer_t *timer) {
  struct perf_capture *perf = timer->data;
  task_search_run(&perf->search, &perf->config->tasks, add_thread, perf, perf->notes);
  if (perf->search.late_threads.count) read_now(&perf->base);
  perf->search_delay_ms = 4 * perf->search_delay_ms ?: FIRST_SEARCH_MS;
  if (perf->search_delay_ms <= LAST_SEARCH_MS)
    uv_timer_start(timer, search_tasks, perf->search_delay_ms, 0);
}

// The first tick comes at random, so that captures which start together do not read together.
static void start(struct capture *capture) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  const struct capture_config *config = perf->config;
  if (event_spec_is_hardware(config->events.items))
    perf->rate_limit = kernel_setting("max_sample_rate");
  uv_update_time(perf->tick->loop);
  perf->hurried_at_ms = uv_now(perf->tick->loop);
  uint32_t period_ms = config->read_period_ms;
  if (perf->readers->events.copier && config->bpf_read_period_ms)
    period_ms = config->bpf_read_period_ms;
  uv_timer_start(perf->tick, on_tick, config->poll_period_ms ? 0 : arc4random_uniform(period_ms),
                 config->poll_period_ms ?: period_ms);
  EACH_READER(reader, perf) event_set_enable(&reader->events);
  if (config->tasks.processes.count) search_tasks(perf->searcher);
}

static void note_lowered_limit(struct perf_capture *perf) {
  int64_t limit = perf->rate_limit ? kernel_setting("max_sample_rate") : 0;
  if (!limit || limit >= perf->rate_limit) return;
  trace_notes_say(perf->notes,
                  "the PMU's interrupts were slow, so the kernel has lowered its limit for all "
                  "profilers to %" PRId64
                  " samples a second; -e cpu-clock avoids that, and this "
                  "undoes it: sudo sysctl kernel.perf_event_max_sample_rate=%" PRId64,
                  limit, perf->rate_limit);
  perf->rate_limit = 0;
}

static void flush(struct capture *capture) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  capture->losses.missed_periods = capture->losses.skipped_samples = 0;
  EACH_READER(reader, perf) decoder_collect_losses(&reader->decoder);
  note_lowered_limit(perf);
  double share =
      perf->has_noted_multiplexing ? 1 : event_set_read_running_share(&perf->readers->events);
  if (share >= 1) return;
  perf->has_noted_multiplexing = true;
  trace_notes_say(perf->notes,
                  "more hardware events are in use than the PMU has counters, so these ran for "
                  "%.0f%% of the time, %s; for exact counts, record fewer at once",
                  100 * share,
                  share > 0 ? "and their counts are scaled up to estimates" : "and have no counts");
}

static bool look_ahead(struct capture *capture, pid_t pid, struct address_space **space) {
  return decoder_look_ahead(&((struct perf_capture *)capture)->readers->decoder, pid, space);
}

static void adapt_copy_size(struct capture *capture, pid_t pid, uint32_t bytes, bool was_cut) {
  EACH_COPIER(copier, (struct perf_capture *)capture)
  copier->operations->adapt_copy_size(copier, pid, bytes, was_cut);
}

static void on_prompt_read(uv_timer_t *timer) {
  struct perf_capture *perf = timer->data;
  if (uv_now(timer->loop) < perf->fastest_reads_until_ms)
    uv_timer_start(timer, on_prompt_read, FASTEST_READ_MS, PROMPT_READ_MS);
  if (uv_now(timer->loop) >= perf->prompt_reads_until_ms) uv_timer_stop(timer);
  read_when_free(perf, true);
}

static void expect_runtime(struct capture *capture, uint32_t runtime) {
  EACH_COPIER(copier, (struct perf_capture *)capture)
  copier->operations->expect_runtime(copier, runtime);
}

static void learn_runtimes(struct capture *capture, const struct runtime_findings *findings) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  VECTOR_EACH (found, &findings->found) {
    EACH_COPIER(copier, perf) copier->operations->learn_runtime(copier, found);
    if (perf->readers->events.copier || !found->was_sampled) continue;
    AUTO_BUFFER struct buffer note = {0};
    trace_notes_say_once(
        perf->notes,
        buffer_format(&note,
                      "stacks have no %s frames, since perf's copy does not reach them; use "
                      "the capture by BPF, which needs root, or --capture stop",
                      runtimes_get(found->layout.runtime)->language));
  }
  if (!findings->needs_prompt_read) return;
  perf->prompt_reads_until_ms = uv_now(perf->prompt_read->loop) + PROMPT_READS_LAST_MS;
  if (findings->was_read_too_late) perf->fastest_reads_until_ms = perf->prompt_reads_until_ms;
  if (!uv_is_active((uv_handle_t *)perf->prompt_read))
    uv_timer_start(perf->prompt_read, on_prompt_read, PROMPT_READ_MS, PROMPT_READ_MS);
}

static bool watch_thread(struct capture *capture, pid_t tid) {
  bool is_watched = true;
  EACH_COPIER(copier, (struct perf_capture *)capture)
  is_watched &= copier->operations->watch_thread(copier, tid);
  return is_watched;
}

static void upkeep(struct capture *capture) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  EACH_READER(reader, perf) {
    struct stack_copier *copier = reader->events.copier;
    bool has_missed_changes = event_set_follow_hotplug(&reader->events);
    if (has_missed_changes) {
      watch_new_rings(perf, &reader->events);
      capture->sink->on_lost_changes(capture->sink);
    }
    // A process's cgroup is read later than its sample, when it may have moved.
    if (copier && (has_missed_changes || perf->config->needs_cgroup))
      copier->operations->forget_verdicts(copier);
  }
  rss_trigger_check(&perf->trigger, perf->notes);
}

static void end_sampling(struct capture *capture) {
  poll_counters((struct perf_capture *)capture);
  uv_timer_stop(((struct perf_capture *)capture)->searcher);
  EACH_READER(reader, (struct perf_capture *)capture) event_set_disable(&reader->events);
}

static void close_events(struct event_set *set) {
  VECTOR_EACH (events, &set->cpus) {
    handle_close((*events)->samples.poll);
    handle_close((*events)->changes.poll);
  }
  event_set_deinit(set);
  tracepoint_fields_deinit(&set->fields);
  if (set->copier) set->copier->operations->close(set->copier);
  *set = (struct event_set){0};
}

static void close_capture(struct capture *capture) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  EACH_READER(reader, perf) close_events(&reader->events);
  EACH_READER(reader, perf) decoder_release(&reader->decoder);
  VECTOR_FREE(&perf->switches.events);
  handle_close(perf->tick);
  handle_close(perf->changes_pause);
  handle_close(perf->prompt_read);
  handle_close(perf->turn);
  handle_close(perf->searcher);
  task_search_deinit(&perf->search);
  merge_deinit(&perf->merge);
  rss_trigger_release(&perf->trigger);
  free(perf);
}

// The kernel would use its shortest period anyway, but go on reporting the one that was asked for.
static void keep_above_timer_floor(struct capture_config *config, struct trace_notes *notes) {
  uint64_t highest_rate = NS_PER_S / MIN_CLOCK_PERIOD_NS;
  if (!event_spec_is_clock(config->events.items)) return;
  if (config->period && config->period < MIN_CLOCK_PERIOD_NS) {
    config->period = MIN_CLOCK_PERIOD_NS;
  } else if (config->frequency > highest_rate &&
             config->frequency <= (uint64_t)kernel_setting("max_sample_rate")) {
    config->frequency = highest_rate;
  } else {
    return;
  }
  trace_notes_say(notes, "sampling every %d ns, since the kernel's timer takes no shorter period",
                  MIN_CLOCK_PERIOD_NS);
}

static bool resolve_events(struct perf_capture *perf, struct error *error) {
  struct capture_config *config = perf->config;
  // Many kernels open such an event, and then give no frames.
  if (config->kernel_frames && config->tasks.sees_only_user_time)
    return access_explain(EACCES, ACCESS_OWN_TASKS, error);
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
  const struct event_set *events = &perf->readers->events;
  if (events->failed_cpus) {
    trace_notes_say(perf->notes, "going on without %zu CPUs, under ignore_open_failure: %s",
                    events->failed_cpus, events->first_failure.message);
  }
  if (events->plan.has_reduced_stack) {
    trace_notes_say(perf->notes,
                    "copying %u bytes of each stack, so that a ring of %zu KiB holds enough "
                    "samples; for deeper stacks, %s",
                    events->plan.stack_bytes, events->plan.ring_bytes / KIB,
                    config->ring_pages ? "raise ring_buffer_pages"
                                       : "lower the rate, raise ulimit -l or grant CAP_IPC_LOCK");
  }
  if (events->plan.stack_bytes && config->stack_bytes > 64 * KIB) {
    trace_notes_say(perf->notes,
                    "copying %u bytes of each stack, which is all that the kernel copies; deeper "
                    "stacks need the capture by BPF",
                    events->plan.stack_bytes);
  }
}

bool perf_capture_open_events(struct capture *capture, stack_copier_maker *make_copier,
                              bool *has_copier, struct error *error) {
  struct perf_capture *perf = (struct perf_capture *)capture;
  bool is_open = true;
  EACH_READER(reader, perf) {
    struct stack_copier *copier =
        make_copier ? make_copier(reader->config, capture->sink, perf->notes, error) : NULL;
    *has_copier = copier;
    is_open = (copier || !make_copier) &&
              event_set_open(&reader->events, reader->config, copier, error) &&
              (watch_new_rings(perf, &reader->events) || error_out_of_memory(error));
    if (!is_open) break;
  }
  if (is_open) note_differences(perf);
  EACH_READER(reader, perf) if (!is_open) close_events(&reader->events);
  return is_open;
}

static void add_reader(struct perf_capture *perf, struct capture_config *config) {
  struct reader *reader = &perf->readers[perf->reader_count++];
  reader->config = config;
  reader->decoder.capture = &perf->base;
  reader->decoder.events = &reader->events;
  reader->decoder.repeats_changes = reader != perf->readers;
}

static bool add_switches(struct perf_capture *perf, struct error *error) {
  struct capture_config *config = &perf->switches;
  struct event_spec spec = {.counter = PB__COUNTER__SW_CONTEXT_SWITCHES};
  *config = *perf->config;
  memset(&config->events, 0, sizeof config->events);
  config->frequency = 0;
  config->period = 1;
  config->off_cpu = true;
  add_reader(perf, config);
  return event_spec_resolve(&spec, error) &&
         (VECTOR_PUSH(&config->events, spec) || error_out_of_memory(error));
}

struct capture *perf_capture_create(struct capture_config *config, struct capture_sink *sink,
                                    uv_loop_t *loop, struct trace_notes *notes,
                                    struct error *error) {
  static const struct capture_operations operations = {
      start,           NULL,           read_now,    flush,        look_ahead,
      adapt_copy_size, learn_runtimes, upkeep,      end_sampling, close_capture,
      expect_runtime,  NULL,           watch_thread};
  struct perf_capture *perf = calloc(1, sizeof *perf);
  if (!perf) return error_out_of_memory(error), NULL;
  perf->base = (struct capture){&operations, .sink = sink};
  perf->config = config;
  perf->notes = notes;
  add_reader(perf, config);
  perf->tick = handle_new_timer(loop, perf);
  perf->changes_pause = handle_new_timer(loop, perf);
  perf->prompt_read = handle_new_timer(loop, perf);
  perf->turn = handle_new_idle(loop, perf);
  perf->searcher = handle_new_timer(loop, perf);
  if (((perf->tick && perf->changes_pause && perf->prompt_read && perf->turn && perf->searcher) ||
       error_out_of_memory(error)) &&
      resolve_events(perf, error) && (!config->wall || add_switches(perf, error)))
    return &perf->base;
  close_capture(&perf->base);
  return NULL;
}
