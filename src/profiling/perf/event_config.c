#include "src/profiling/perf/event_config.h"

#include <stdio.h>

#include "src/tracing/event_names.h"
#include "src/tracing/trace_writer.h"
#include "src/tracing/wire.h"

// Perfetto's defaults.
enum {
  DEFAULT_FREQUENCY = 10,
  DEFAULT_READ_PERIOD_MS = 100,
  DEFAULT_CLEAR_PERIOD_MS = 300 * 1000,
};

enum { MAX_WARNING_BYTES = 4096 };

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

static bool add_event(struct event_config *config, struct event_spec spec, const void *message,
                      struct error *error) {
  if (config->capture.events.count == MAX_EVENTS) {
    return error_set(error,
                     "followers has more than %d events; split them over several data sources",
                     MAX_EVENTS - 1);
  }
  int follower = (int)config->capture.events.count - 1;
  snprintf(spec.field, sizeof spec.field, follower < 0 ? "timebase" : "followers[%d]", follower);
  warn_of_unknown_fields(config, message, spec.field);
  warn_of_unknown_fields(config, spec.tracepoint, "tracepoint");
  warn_of_unknown_fields(config, spec.raw, "raw_event");
  return VECTOR_PUSH(&config->capture.events, spec) || error_out_of_memory(error);
}

// Timebase and Follower name these fields alike.
#define SPEC_OF(message, CASES)                                                                 \
  ((struct event_spec){                                                                         \
      .counter = (message)->event_case == CASES##_COUNTER ? (message)->counter : 0,             \
      .tracepoint = (message)->event_case == CASES##_TRACEPOINT ? (message)->tracepoint : NULL, \
      .raw = (message)->event_case == CASES##_RAW_EVENT ? (message)->raw_event : NULL,          \
      .modifiers = (message)->modifiers,                                                        \
      .modifier_count = (message)->n_modifiers})

static bool parse_events(struct event_config *config, struct error *error) {
  Pb__Timebase *timebase = config->capture.message->timebase;
  if (!timebase->event_case) {
    timebase->event_case = PB__TIMEBASE__EVENT_COUNTER;
    timebase->counter = PB__COUNTER__SW_CPU_CLOCK;
  }
  if (!add_event(config, SPEC_OF(timebase, PB__TIMEBASE__EVENT), timebase, error)) return false;
  for (size_t i = 0; i < config->capture.message->n_followers; i++) {
    Pb__Follower *follower = config->capture.message->followers[i];
    if (!follower->event_case) {
      follower->event_case = PB__FOLLOWER__EVENT_COUNTER;
      follower->counter = PB__COUNTER__SW_CPU_CLOCK;
    }
    if (!add_event(config, SPEC_OF(follower, PB__FOLLOWER__EVENT), follower, error)) return false;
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
  Pb__PerfClock clock = config->capture.message->timebase->timestamp_clock;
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
  const Pb__PerfEventConfig *message = config->capture.message;
  Pb__Timebase *timebase = message->timebase;
  if (timebase->interval_case == PB__TIMEBASE__INTERVAL_PERIOD)
    config->capture.period = timebase->period;
  if (timebase->interval_case == PB__TIMEBASE__INTERVAL_FREQUENCY)
    config->capture.frequency = timebase->frequency;
  if (timebase->interval_case == PB__TIMEBASE__INTERVAL_POLL_PERIOD_MS)
    config->capture.poll_period_ms = timebase->poll_period_ms;
  if (!config->capture.period && !config->capture.frequency && !config->capture.poll_period_ms) {
    config->capture.frequency =
        message->sampling_frequency ? message->sampling_frequency : DEFAULT_FREQUENCY;
    timebase->interval_case = PB__TIMEBASE__INTERVAL_FREQUENCY;
    timebase->frequency = config->capture.frequency;
  }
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
  const Pb__PerfEventConfig *message = config->capture.message;
  const Pb__CallstackSampling *sampling = message->callstack_sampling;
  const Pb__Scope *scope = sampling ? sampling->scope : NULL;
  config->capture.user_frames = PB__UNWIND_MODE__UNWIND_SKIP;
  if (!sampling && !message->all_cpus) return true;
  if (scope && scope->base.n_unknown_fields) {
    return error_set(
        error,
        "callstack_sampling.scope has field number %u, which this version does not know; remove it",
        scope->base.unknown_fields[0].tag);
  }
  warn_of_unknown_fields(config, sampling, "callstack_sampling");
  config->capture.has_scope = true;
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

static bool apply_options(struct event_config *config, struct error *error) {
  const struct perf_options *options = &config->options;
  config->scope.ancestors = (struct pid_list){options->ancestors.items, options->ancestors.count};
  config->scope.cgroup = options->cgroup;
  config->capture.has_scope |= options->ancestors.count || options->cgroup;
  config->capture.method = options->capture;
  config->capture.stack_bytes = options->stack_bytes;
  config->capture.off_cpu = options->off_cpu;
  config->capture.wall = options->wall;
  if (!options->off_cpu) return true;
  if (options->wall)
    return error_set(error, "wall takes in what off_cpu gives; set only one of them");
  Pb__Timebase *timebase = config->capture.message->timebase;
  if (timebase->interval_case || timebase->event_case || config->capture.message->n_followers ||
      config->capture.message->sampling_frequency || !config->capture.message->callstack_sampling) {
    return error_set(error,
                     "off_cpu chooses its own event; remove the timebase's rate and event and any "
                     "followers, and set callstack_sampling");
  }
  timebase->interval_case = PB__TIMEBASE__INTERVAL_PERIOD;
  timebase->period = 1;
  timebase->event_case = PB__TIMEBASE__EVENT_COUNTER;
  timebase->counter = PB__COUNTER__SW_CONTEXT_SWITCHES;
  return true;
}

static bool check_wall(const struct capture_config *config, struct error *error) {
  const struct event_spec *timebase = config->events.items;
  bool is_clock = timebase->counter == PB__COUNTER__SW_CPU_CLOCK ||
                  timebase->counter == PB__COUNTER__SW_TASK_CLOCK;
  return !config->wall ||
         (is_clock && !timebase->modifier_count && config->events.count == 1 &&
          config->message->callstack_sampling &&
          (config->kernel_frames || config->user_frames != PB__UNWIND_MODE__UNWIND_SKIP)) ||
         error_set(error,
                   "wall takes only a rate; remove the timebase's event and modifiers and any "
                   "followers, and set callstack_sampling");
}

static bool parse_limits(struct event_config *config, struct error *error) {
  const Pb__PerfEventConfig *message = config->capture.message;
  config->capture.ring_pages = message->ring_buffer_pages;
  if (!powerof2(config->capture.ring_pages)) {
    return error_set(error,
                     "ring_buffer_pages is %u, which is not a power of two; use one such as 4096, "
                     "or leave it out",
                     config->capture.ring_pages);
  }
  config->capture.read_period_ms = message->ring_buffer_read_period_ms ?: DEFAULT_READ_PERIOD_MS;
  config->clear_period_ms = message->unwind_state_clear_period_ms ?: DEFAULT_CLEAR_PERIOD_MS;
  if (message->n_target_installed_by)
    warn(config, "ignoring target_installed_by, which is for Android");
  if (message->remote_descriptor_timeout_ms)
    warn(config, "ignoring remote_descriptor_timeout_ms, which is for Android");
  warn_of_unknown_fields(config, message, "perf_event_config");
  return true;
}

bool event_config_parse(struct event_config *config, const Pb__DataSourceConfig *source,
                        const struct perf_options *overrides, uint64_t shard_seed,
                        struct error *error) {
  Pb__PerfEventConfig *message = config->capture.message = pb__perf_event_config__unpack(
      NULL, source->perf_event_config.len, source->perf_event_config.data);
  if (!message)
    return error_set(error,
                     "perf_event_config cannot be decoded; encode it with Perfetto's schema");
  if (!message->timebase) message->timebase = pb__timebase__unpack(NULL, 0, NULL);
  if (!message->timebase) return error_out_of_memory(error);
  return perf_options_parse(&config->options, source->legacy_config, error) &&
         (!overrides || perf_options_override(&config->options, overrides, error)) &&
         parse_callstacks(config, hash_mix(shard_seed ^ source->tracing_session_id), error) &&
         apply_options(config, error) && parse_rate(config, error) && parse_clock(config, error) &&
         parse_events(config, error) && check_wall(&config->capture, error) &&
         parse_limits(config, error);
}

void event_config_deinit(struct event_config *config) {
  pb__perf_event_config__free_unpacked(config->capture.message, NULL);
  perf_options_deinit(&config->options);
  VECTOR_FREE(&config->capture.events);
  scope_deinit(&config->scope);
  buffer_deinit(&config->warnings);
}

bool event_config_pack_defaults(const struct event_config *config, struct buffer *defaults) {
  Pb__Timebase timebase = *config->capture.message->timebase;
  if (config->options.off_cpu) {  // The counts are nanoseconds, and no longer switches.
    timebase.counter = PB__COUNTER__SW_DUMMY;
    timebase.name = OFF_CPU_EVENT_NAME;
  }
  Pb__PerfSampleDefaults sample = PB__PERF_SAMPLE_DEFAULTS__INIT;
  sample.timebase = &timebase;
  sample.followers = config->capture.message->followers;
  sample.n_followers = config->capture.message->n_followers;
  Pb__Follower running = PB__FOLLOWER__INIT, waiting, *states[] = {&running, &waiting};
  if (config->options.wall) {
    timebase.counter = running.counter = PB__COUNTER__SW_DUMMY;
    timebase.name = WALL_EVENT_NAME;
    running.event_case = PB__FOLLOWER__EVENT_COUNTER;
    waiting = running;
    running.name = ON_CPU_EVENT_NAME;
    waiting.name = OFF_CPU_EVENT_NAME;
    sample.followers = states;
    sample.n_followers = COUNT_OF(states);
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
