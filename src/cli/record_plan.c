#include "src/cli/record_plan.h"

#include "src/base/log.h"
#include "src/cli/config_file.h"
#include "src/cli/recording.h"
#include "src/tracing/wire.h"

enum { DEFAULT_FREQUENCY = 1000 };

static void append_text(struct buffer *words, const char *text) {
  buffer_append(words, text, strlen(text));
}

// Later words win, so the flags overrule the config's own.
static void write_options(struct buffer *words, const char *own,
                          const struct record_options *options) {
  AUTO_BUFFER struct buffer scratch = {0};
  append_text(words, own ?: "");
  if (options->off_cpu) append_text(words, " off_cpu=on");
  if (options->hides_inlined) append_text(words, " inline_frames=off");
  if (options->stack_bytes)
    append_text(words, buffer_format(&scratch, " stack_bytes=%u", options->stack_bytes));
  for (const char *at = options->symbol_folders; *at; at++) {
    append_text(words, " symbol_dir=");
    for (; *at != ':'; at++) buffer_append(words, (char[]){'\\', *at}, 2);
  }
  buffer_append(words, "", 1);
  words->failed |= scratch.failed;
}

static bool add_source(struct record_plan *plan, ProtobufCBinaryData config,
                       const char *own_options, const struct record_options *options,
                       struct error *error) {
  if (plan->sources.count == MAX_HOSTED_SOURCES)
    return error_set(error, "the config has over %d linux.perf sources; give fewer",
                     MAX_HOSTED_SOURCES);
  if (!VECTOR_PUSH(&plan->sources, (struct planned_source){0})) return error_out_of_memory(error);
  struct planned_source *source = &plan->sources.items[plan->sources.count - 1];
  write_options(&source->options, own_options, options);
  return (buffer_append(&source->event_config, config.data, config.len) &&
          !source->options.failed) ||
         error_out_of_memory(error);
}

static bool plan_from_config(struct record_plan *plan, const struct record_options *options,
                             struct error *error) {
  AUTO_MESSAGE Pb__TraceConfig *session =
      config_file_load(options->config_path, options->is_config_text, error);
  if (!session) return false;
  plan->duration_ms = plan->duration_ms ?: session->duration_ms;
  for (size_t i = 0; i < session->n_data_sources; i++) {
    const Pb__DataSourceConfig *config = session->data_sources[i]->config;
    const char *name = config && config->name ? config->name : "";
    if (strcmp(name, "linux.perf") != 0) {
      log_line(
          "warning: skipping the data source '%s', which needs the tracing service and `perfetto`",
          name);
    } else if (!add_source(plan, config->perf_event_config, config->legacy_config, options,
                           error)) {
      return false;
    }
  }
  return plan->sources.count ||
         error_set(error, "%s has no data source named linux.perf; add one", options->config_path);
}

static Pb__Timebase timebase_of(struct record_options *options) {
  Pb__Timebase timebase = PB__TIMEBASE__INIT;
  const Pb__Follower *event = &options->events[0].event;
  if (options->off_cpu) return timebase;
  timebase.name = event->name;
  timebase.modifiers = event->modifiers;
  timebase.n_modifiers = event->n_modifiers;
  if (event->event_case == PB__FOLLOWER__EVENT_COUNTER) {
    timebase.event_case = PB__TIMEBASE__EVENT_COUNTER;
    timebase.counter = event->counter;
  } else if (event->event_case == PB__FOLLOWER__EVENT_RAW_EVENT) {
    timebase.event_case = PB__TIMEBASE__EVENT_RAW_EVENT;
    timebase.raw_event = event->raw_event;
  } else if (event->event_case == PB__FOLLOWER__EVENT_TRACEPOINT) {
    timebase.event_case = PB__TIMEBASE__EVENT_TRACEPOINT;
    timebase.tracepoint = event->tracepoint;
    timebase.tracepoint->filter = options->filter;
  }
  if (options->period ||
      (!options->frequency && timebase.event_case == PB__TIMEBASE__EVENT_TRACEPOINT)) {
    timebase.interval_case = PB__TIMEBASE__INTERVAL_PERIOD;
    timebase.period = options->period ?: 1;
  } else {
    timebase.interval_case = PB__TIMEBASE__INTERVAL_FREQUENCY;
    timebase.frequency = options->frequency ?: DEFAULT_FREQUENCY;
  }
  return timebase;
}

bool record_plan_make(struct record_plan *plan, struct record_options *options,
                      struct error *error) {
  plan->duration_ms = options->duration_ms;
  if (options->config_path) return plan_from_config(plan, options, error);

  Pb__Timebase timebase = timebase_of(options);
  Pb__Follower *followers[MAX_EVENTS];
  for (size_t i = 0; i < options->follower_count; i++) followers[i] = &options->events[i + 1].event;
  Pb__CallstackSampling sampling = PB__CALLSTACK_SAMPLING__INIT;
  WIRE_SET(sampling, kernel_frames, options->kernel_frames);
  WIRE_SET(sampling, user_frames, options->unwind);
  Pb__PerfEventConfig config = PB__PERF_EVENT_CONFIG__INIT;
  config.timebase = &timebase;
  config.followers = followers;
  config.n_followers = options->follower_count;
  config.callstack_sampling = &sampling;
  WIRE_SET(config, ring_buffer_pages, options->ring_pages);
  AUTO_BUFFER struct buffer encoded = {0};
  if (!wire_pack(&encoded, &config.base)) return error_out_of_memory(error);
  return add_source(plan, (ProtobufCBinaryData){encoded.size, encoded.data}, NULL, options, error);
}

void record_plan_deinit(struct record_plan *plan) {
  VECTOR_EACH (source, &plan->sources) {
    buffer_deinit(&source->event_config);
    buffer_deinit(&source->options);
  }
  VECTOR_FREE(&plan->sources);
}
