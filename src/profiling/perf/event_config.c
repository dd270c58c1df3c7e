#include "src/profiling/perf/event_config.h"

#include "src/profiling/perf/legacy_config.h"
#include "src/profiling/waits/time_counters.h"
#include "src/tracing/event_names.h"
#include "src/tracing/trace_writer.h"
#include "src/tracing/wire.h"

// Perfetto's defaults.
enum {
  DEFAULT_FREQUENCY = 10,
  DEFAULT_READ_PERIOD_MS = 100,
  DEFAULT_CLEAR_PERIOD_MS = 300 * 1000,
};

// Whatever part of a wrapped buffer survives, at most this much of it is unreadable.
enum { DEFAULT_RESTART_BYTES = 256 * 1024, DEFAULT_RESTART_MS = 5000 };

enum { MAX_WARNING_BYTES = 4096 };

// Returns the name, which is in `text` if it is a follower's.
static const char *name_event(int index, struct buffer *text) {
  return index ? buffer_format(text, "followers[%d]", index - 1) : "timebase";
}

static void name_field(const struct capture_config *config UNUSED, struct error *error) {
  static const char *const names[] = {[FIELD_EVENT] = "",
                                      [FIELD_TRACEPOINT] = ".tracepoint",
                                      [FIELD_TRACEPOINT_NAME] = ".tracepoint.name",
                                      [FIELD_FILTER] = ".tracepoint.filter",
                                      [FIELD_PMU] = ".raw_event.pmu_name",
                                      [FIELD_FREQUENCY] = "timebase.frequency",
                                      [FIELD_CPUS] = "target_cpu or cpuid",
                                      [FIELD_RING_SIZE] = "ring_buffer_pages",
                                      [FIELD_WALL] = "wall"};
  AUTO_BUFFER struct buffer text = {0};
  error_name_field(error, "%s%s",
                   error->field <= LAST_FIELD_OF_EVENT ? name_event(error->item, &text) : "",
                   names[error->field]);
}

struct event_config event_config_defaults(void) {
  return (struct event_config){.capture = {.clock = CLOCK_MONOTONIC_RAW,
                                           .read_period_ms = DEFAULT_READ_PERIOD_MS,
                                           .user_frames = PB__UNWIND_MODE__UNWIND_DWARF,
                                           .has_scope = true,
                                           .name_field = name_field},
                               .clear_period_ms = DEFAULT_CLEAR_PERIOD_MS,
                               .restart_bytes = DEFAULT_RESTART_BYTES,
                               .restart_ms = DEFAULT_RESTART_MS};
}

void event_config_deinit(struct event_config *config) {
  pb__perf_event_config__free_unpacked(config->message, NULL);
  free(config->cgroup_glob);
  VECTOR_FREE(&config->ancestors);
  VECTOR_FREE(&config->capture.events);
  scope_deinit(&config->scope);
  buffer_deinit(&config->warnings);
}

// Timebase and Follower describe an event in fields of the same names, but number their cases
// apart.
#define SPEC_OF(message, CASES)                                                                 \
  ((struct event_spec){                                                                         \
      .name = (message)->name,                                                                  \
      .counter = !(message)->event_case                     ? PB__COUNTER__SW_CPU_CLOCK         \
                 : (message)->event_case == CASES##_COUNTER ? (message)->counter                \
                                                            : 0,                                \
      .tracepoint = (message)->event_case == CASES##_TRACEPOINT ? (message)->tracepoint : NULL, \
      .raw = (message)->event_case == CASES##_RAW_EVENT ? (message)->raw_event : NULL,          \
      .modifiers = (message)->modifiers,                                                        \
      .modifier_count = (message)->n_modifiers})

static bool add_spec(struct capture_config *capture, struct event_spec spec, struct error *error) {
  if (capture->events.count == MAX_EVENTS) {
    return error_set(error,
                     "followers has more than %d events; split them over several data sources",
                     MAX_EVENTS - 1);
  }
  spec.index = (int)capture->events.count;
  if (capture->off_cpu) {
    spec.counter = PB__COUNTER__SW_CONTEXT_SWITCHES;
    capture->period = 1;
  }
  return VECTOR_PUSH(&capture->events, spec) || error_out_of_memory(error);
}

bool event_config_add_event(struct event_config *config, const Pb__Follower *event,
                            struct error *error) {
  return add_spec(&config->capture, SPEC_OF(event, PB__FOLLOWER__EVENT), error);
}

static void warn(struct event_config *config, const char *text) {
  if (config->warnings.size < MAX_WARNING_BYTES) buffer_append_string(&config->warnings, text);
}

// Takes any message, or null.
static void warn_of_unknown_fields(struct event_config *config, const void *any, const char *name) {
  const ProtobufCMessage *message = any;
  AUTO_BUFFER struct buffer text = {0};
  for (unsigned i = 0; message && i < message->n_unknown_fields; i++)
    warn(config,
         buffer_format(&text, "ignoring field number %u of %s, which this version does not know",
                       message->unknown_fields[i].tag, name));
}

static bool parse_events(struct event_config *config, struct error *error) {
  const Pb__PerfEventConfig *message = config->message;
  if (!add_spec(&config->capture, SPEC_OF(message->timebase, PB__TIMEBASE__EVENT), error))
    return false;
  for (size_t i = 0; i < message->n_followers; i++)
    if (!event_config_add_event(config, message->followers[i], error)) return false;
  AUTO_BUFFER struct buffer text = {0};
  VECTOR_EACH (spec, &config->capture.events) {
    warn_of_unknown_fields(
        config, spec->index ? &message->followers[spec->index - 1]->base : &message->timebase->base,
        name_event(spec->index, &text));
    warn_of_unknown_fields(config, spec->tracepoint, "tracepoint");
    warn_of_unknown_fields(config, spec->raw, "raw_event");
  }
  return true;
}

static bool parse_clock(struct event_config *config, struct error *error) {
  static const clockid_t clocks[] = {
      [PB__PERF_CLOCK__UNKNOWN_PERF_CLOCK] = CLOCK_MONOTONIC_RAW,
      [PB__PERF_CLOCK__PERF_CLOCK_REALTIME] = CLOCK_REALTIME,
      [PB__PERF_CLOCK__PERF_CLOCK_MONOTONIC] = CLOCK_MONOTONIC,
      [PB__PERF_CLOCK__PERF_CLOCK_MONOTONIC_RAW] = CLOCK_MONOTONIC_RAW,
      [PB__PERF_CLOCK__PERF_CLOCK_BOOTTIME] = CLOCK_BOOTTIME,
  };
  Pb__PerfClock clock = config->message->timebase->timestamp_clock;
  if ((size_t)clock >= COUNT_OF(clocks)) {
    return error_set(error,
                     "timebase.timestamp_clock is %d, which we do not know; leave it out, or use "
                     "one such as PERF_CLOCK_MONOTONIC",
                     clock);
  }
  config->capture.clock = config->capture.poll_period_ms ? CLOCK_BOOTTIME : clocks[clock];
  return true;
}

static bool parse_rate(struct event_config *config, struct error *error) {
  const Pb__PerfEventConfig *message = config->message;
  const Pb__Timebase *timebase = message->timebase;
  if (timebase->interval_case == PB__TIMEBASE__INTERVAL_PERIOD)
    config->capture.period = timebase->period;
  if (timebase->interval_case == PB__TIMEBASE__INTERVAL_FREQUENCY)
    config->capture.frequency = timebase->frequency;
  if (timebase->interval_case == PB__TIMEBASE__INTERVAL_POLL_PERIOD_MS)
    config->capture.poll_period_ms = timebase->poll_period_ms;
  if (!config->capture.period && !config->capture.frequency && !config->capture.poll_period_ms &&
      !config->capture.off_cpu)
    config->capture.frequency = message->sampling_frequency ?: DEFAULT_FREQUENCY;
  if (config->capture.period > INT64_MAX)
    return error_set(error, "timebase.period is 2^63 or more; lower it");
  const char *conflict = message->callstack_sampling           ? "callstack_sampling"
                         : message->ring_buffer_read_period_ms ? "ring_buffer_read_period_ms"
                         : message->all_cpus                   ? "all_cpus"
                         : config->capture.has_scope ? "the cgroup and descendants_of options"
                                                     : NULL;
  if (config->capture.poll_period_ms && conflict) {
    return error_set(error,
                     "timebase.poll_period_ms only reads counters; remove %s, or use a frequency",
                     conflict);
  }
  return true;
}

// Scope and the old top-level fields name these alike.
#define SCOPE_OF(message)                                                                          \
  ((struct scope){.target_pids = {(message)->target_pid, (message)->n_target_pid},                 \
                  .excluded_pids = {(message)->exclude_pid, (message)->n_exclude_pid},             \
                  .target_cmdlines = {(message)->target_cmdline, (message)->n_target_cmdline},     \
                  .excluded_cmdlines = {(message)->exclude_cmdline, (message)->n_exclude_cmdline}, \
                  .additional_cmdline_count = (message)->additional_cmdline_count})

static bool parse_callstacks(struct event_config *config, uint64_t shard_hash,
                             struct error *error) {
  const Pb__PerfEventConfig *message = config->message;
  const Pb__CallstackSampling *sampling = message->callstack_sampling;
  const Pb__Scope *scope = sampling ? sampling->scope : NULL;
  config->capture.user_frames = PB__UNWIND_MODE__UNWIND_SKIP;
  config->capture.has_scope = sampling || message->all_cpus;
  if (!config->capture.has_scope) return true;
  if (scope && scope->base.n_unknown_fields) {
    return error_set(
        error,
        "callstack_sampling.scope has field number %u, which this version does not know; remove it",
        scope->base.unknown_fields[0].tag);
  }
  warn_of_unknown_fields(config, sampling, "callstack_sampling");
  config->scope = scope ? SCOPE_OF(scope) : SCOPE_OF(message);
  if (scope && scope->process_shard_count) {
    config->scope.shard_count = scope->process_shard_count;
    config->scope.chosen_shard = shard_hash % scope->process_shard_count;
  }
  config->capture.kernel_frames = message->kernel_frames || (sampling && sampling->kernel_frames);
  config->capture.user_frames =
      sampling && sampling->user_frames ? sampling->user_frames : PB__UNWIND_MODE__UNWIND_DWARF;
  if ((unsigned)config->capture.user_frames <= PB__UNWIND_MODE__UNWIND_KERNEL_FRAME_POINTER)
    return true;
  return error_set(error,
                   "callstack_sampling.user_frames is %d, which we do not know; leave it out, or "
                   "use one such as UNWIND_DWARF",
                   config->capture.user_frames);
}

static bool check_off_cpu(const struct event_config *config, struct error *error) {
  const Pb__PerfEventConfig *message = config->message;
  if (!config->capture.off_cpu) return true;
  if (config->capture.wall)
    return error_set(error, "wall takes in what off_cpu gives; set only one of them");
  return !(message->timebase->interval_case || message->timebase->event_case ||
           message->n_followers || message->sampling_frequency || !message->callstack_sampling) ||
         error_set(error,
                   "off_cpu chooses its own event; remove the timebase's rate and event and any "
                   "followers, and set callstack_sampling");
}

static bool check_wall(const struct event_config *config, struct error *error) {
  const struct capture_config *capture = &config->capture;
  const struct event_spec *timebase = capture->events.items;
  bool is_clock = timebase->counter == PB__COUNTER__SW_CPU_CLOCK ||
                  timebase->counter == PB__COUNTER__SW_TASK_CLOCK;
  return !capture->wall ||
         (is_clock && !timebase->modifier_count && capture->events.count == 1 &&
          config->message->callstack_sampling &&
          (capture->kernel_frames || capture->user_frames != PB__UNWIND_MODE__UNWIND_SKIP)) ||
         error_set(error,
                   "wall takes only a rate; remove the timebase's event and modifiers and any "
                   "followers, and set callstack_sampling");
}

static bool parse_limits(struct event_config *config, struct error *error) {
  const Pb__PerfEventConfig *message = config->message;
  config->capture.ring_pages = message->ring_buffer_pages;
  if (!powerof2(config->capture.ring_pages)) {
    return error_set(error,
                     "ring_buffer_pages is %u, which is not a power of two; use one such as 4096, "
                     "or leave it out",
                     config->capture.ring_pages);
  }
  config->capture.read_period_ms = message->ring_buffer_read_period_ms ?: DEFAULT_READ_PERIOD_MS;
  config->clear_period_ms = message->unwind_state_clear_period_ms ?: DEFAULT_CLEAR_PERIOD_MS;
  config->max_memory_kb = message->max_daemon_memory_kb;
  config->max_queued_kb = message->max_enqueued_footprint_kb;
  config->capture.ignores_open_failure = message->ignore_open_failure;
  config->capture.cpus = message->target_cpu;
  config->capture.cpu_count = message->n_target_cpu;
  config->capture.cpu_ids = (struct pattern_list){message->cpuid, message->n_cpuid};
  if (message->n_target_installed_by)
    warn(config, "ignoring target_installed_by, which is for Android");
  if (message->remote_descriptor_timeout_ms)
    warn(config, "ignoring remote_descriptor_timeout_ms, which is for Android");
  warn_of_unknown_fields(config, message, "perf_event_config");
  return true;
}

bool event_config_parse(struct event_config *config, const Pb__DataSourceConfig *source,
                        const struct event_config *overrides, uint64_t shard_seed,
                        struct error *error) {
  *config = event_config_defaults();
  Pb__PerfEventConfig *message = config->message = pb__perf_event_config__unpack(
      NULL, source->perf_event_config.len, source->perf_event_config.data);
  if (!message)
    return error_set(error,
                     "perf_event_config cannot be decoded; encode it with Perfetto's schema");
  if (!message->timebase) message->timebase = pb__timebase__unpack(NULL, 0, NULL);
  if (!message->timebase) return error_out_of_memory(error);
  if (!legacy_config_parse(config, source->legacy_config, error) ||
      (overrides && !legacy_config_override(config, overrides, error)) ||
      !parse_callstacks(config, hash_mix(shard_seed ^ source->tracing_session_id), error))
    return false;
  config->scope.ancestors = pid_list_of(&config->ancestors);
  config->scope.cgroup = config->cgroup_glob;
  config->capture.has_scope |= config->ancestors.count || config->cgroup_glob;
  return check_off_cpu(config, error) && parse_rate(config, error) && parse_clock(config, error) &&
         parse_events(config, error) && check_wall(config, error) && parse_limits(config, error);
}

// The reverse of SPEC_OF. `raw` is room for a raw event, which gets its type for its PMU's name.
#define DESCRIBE(message, CASES, spec, raw_room)                                \
  do {                                                                          \
    (message)->name = (spec)->name;                                             \
    (message)->modifiers = (spec)->modifiers;                                   \
    (message)->n_modifiers = (spec)->modifier_count;                            \
    (message)->event_case = (spec)->tracepoint ? CASES##_TRACEPOINT             \
                            : (spec)->raw      ? CASES##_RAW_EVENT              \
                                               : CASES##_COUNTER;                    \
    if ((spec)->tracepoint) (message)->tracepoint = (spec)->tracepoint;         \
    if ((spec)->raw) (message)->raw_event = resolved_raw_event(spec, raw_room); \
    if ((spec)->counter) (message)->counter = (spec)->counter;                  \
  } while (0)

static Pb__RawEvent *resolved_raw_event(const struct event_spec *spec, Pb__RawEvent *room) {
  *room = *spec->raw;
  room->pmu_name = NULL;
  WIRE_SET(*room, type, spec->attr.type);
  return room;
}

// What a session config gave beside the event and the rate is recorded too.
static Pb__Timebase describe_timebase(const struct event_config *config, Pb__RawEvent *raw) {
  const struct capture_config *capture = &config->capture;
  Pb__Timebase timebase = PB__TIMEBASE__INIT;
  if (config->message) timebase = *config->message->timebase;
  DESCRIBE(&timebase, PB__TIMEBASE__EVENT, capture->events.items, raw);
  if (!capture->poll_period_ms) {
    timebase.interval_case =
        capture->period ? PB__TIMEBASE__INTERVAL_PERIOD : PB__TIMEBASE__INTERVAL_FREQUENCY;
    timebase.period = capture->period ?: capture->frequency;  // The two share a union.
  }
  // With waits, the counts are nanoseconds, and no longer those of the event.
  if (capture_config_has_waits(capture)) {
    timebase.counter = PB__COUNTER__SW_DUMMY;
    timebase.name = capture->wall ? WALL_EVENT_NAME : OFF_CPU_EVENT_NAME;
  }
  return timebase;
}

bool event_config_pack_defaults(const struct event_config *config, struct buffer *defaults) {
  struct event_spec times[TIME_COUNT];
  size_t time_count = 0;
  for (int time = time_first_follower(config->capture.wall); time < TIME_COUNT; time++)
    times[time_count++] =
        (struct event_spec){.name = (char *)time_name(time), .counter = PB__COUNTER__SW_DUMMY};
  bool has_waits = capture_config_has_waits(&config->capture);
  const struct event_spec *specs = has_waits ? times : config->capture.events.items + 1;
  Pb__RawEvent raw_events[MAX_EVENTS];
  Pb__Follower followers[MAX_EVENTS], *pointers[MAX_EVENTS];
  Pb__Timebase timebase = describe_timebase(config, raw_events);
  Pb__PerfSampleDefaults sample = PB__PERF_SAMPLE_DEFAULTS__INIT;
  sample.timebase = &timebase;
  sample.followers = pointers;
  sample.n_followers = has_waits ? time_count : config->capture.events.count - 1;
  for (size_t i = 0; i < sample.n_followers; i++) {
    pb__follower__init(pointers[i] = &followers[i]);
    if (config->message && !has_waits) followers[i] = *config->message->followers[i];
    DESCRIBE(&followers[i], PB__FOLLOWER__EVENT, &specs[i], &raw_events[i + 1]);
  }
  if (config->scope.shard_count) {
    WIRE_SET(sample, process_shard_count, config->scope.shard_count);
    WIRE_SET(sample, chosen_process_shard, config->scope.chosen_shard);
  }
  Pb__PacketDefaults packet = PB__PACKET_DEFAULTS__INIT;
  packet.perf_sample_defaults = &sample;
  WIRE_SET(packet, timestamp_clock_id, trace_clock_id(config->capture.clock));
  return wire_pack(defaults, &packet.base);
}
