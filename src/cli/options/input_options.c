#include "src/cli/options/input_options.h"

#include "src/base/own_labels.h"
#include "src/session/output_file.h"

void input_options_add_trace(trace_paths *traces, const struct arguments *arguments, char *path) {
  if (!VECTOR_PUSH(traces, path)) arguments_fail(arguments, "out of memory; give fewer traces");
}

uint64_t input_options_time(const struct arguments *arguments, struct clock_time *clock) {
  uint64_t time_ns = 0;
  *clock = (struct clock_time){0};
  if (arguments_try_time_ns(&time_ns) || clock_time_parse(optarg, time(NULL), clock))
    return time_ns;
  arguments_fail(
      arguments,
      "%s is '%s'; give a time such as 500ms, 10s, 2m or 1h, or a clock time such as 14:30, "
      "2027-01-02, 'Jan 2 2:30pm' or 2027-01-02T14:30+01:00",
      arguments->flag, optarg);
}

uint64_t input_options_end_time(const struct arguments *arguments, struct clock_time *clock) {
  return input_options_time(arguments, clock) ?: !clock_time_is_set(clock);
}

void input_options_check_range(const struct arguments *arguments, const char *from_flag,
                               const char *to_flag, const struct clock_range *clock,
                               uint64_t from_ns, uint64_t to_ns) {
  if (clock_range_is_set(clock) && (from_ns || to_ns))
    arguments_fail(arguments,
                   "%s and %s are of two kinds; give two clock times, or two times since the start",
                   from_flag, to_flag);
  if (to_ns && to_ns <= from_ns)
    arguments_fail(arguments, "%s is not after %s; give a later time", to_flag, from_flag);
}

static void take_label(struct view *view, const struct arguments *arguments) {
  struct label_filter filter = {.glob = optarg};
  if (arguments_is(arguments, "host")) filter.key = HOST_LABEL;
  if (arguments_is(arguments, "container")) filter.key = CONTAINER_LABEL;
  if (arguments_is(arguments, "unit")) filter.key = UNIT_LABEL;
  if (arguments_is(arguments, "label")) {
    char *equals = strchr(optarg, '=');
    if (!equals || equals == optarg)
      arguments_fail(arguments, "--label is '%s'; give KEY=GLOB", optarg);
    *equals = '\0';
    filter = (struct label_filter){optarg, equals + 1};
  }
  if (!filter.key) return;
  size_t count = 0;
  while (count < MAX_LABEL_FILTERS && view->labels[count].key) count++;
  if (count == MAX_LABEL_FILTERS)
    arguments_fail(arguments, "there are over %d filters by label; give fewer", MAX_LABEL_FILTERS);
  view->labels[count] = filter;
}

void input_options_take(struct report_options *options, const struct arguments *arguments) {
  if (arguments_is(arguments, "input")) input_options_add_trace(options->traces, arguments, optarg);
  if (arguments_is(arguments, "process")) options->view.process = optarg;
  if (arguments_is(arguments, "thread")) options->view.thread = optarg;
  if (arguments_is(arguments, "no-tasks")) options->view.hides_tasks = true;
  if (arguments_is(arguments, "from"))
    options->reading.from_ns = input_options_time(arguments, &options->clock_range.from);
  if (arguments_is(arguments, "to"))
    options->reading.to_ns = input_options_end_time(arguments, &options->clock_range.to);
  take_label(&options->view, arguments);
  if (arguments_is(arguments, "event")) options->reading.event = optarg;
  if (arguments_is(arguments, "frames"))
    options->view.frames = arguments_choice(arguments, view_frames_names);
  if (arguments_is(arguments, "no-inline")) options->view.hides_inlined = true;
  options->has_frames |= arguments_is(arguments, "frames");
}

void input_options_take_traces(struct report_options *options, const struct arguments *arguments) {
  for (; optind < arguments->count; optind++)
    input_options_add_trace(options->traces, arguments, arguments->words[optind]);
  if (!options->traces->count) input_options_add_trace(options->traces, arguments, DEFAULT_TRACE);
}

void input_options_finish(struct report_options *options, const struct arguments *arguments,
                          const struct report_format *format) {
  input_options_take_traces(options, arguments);
  input_options_check_range(arguments, "--from", "--to", &options->clock_range,
                            options->reading.from_ns, options->reading.to_ns);
  report_format_prepare(format, options);
}

int input_options_run(struct report *report, const struct arguments *arguments,
                      const char *format_name) {
  const struct report_format *format = report_format_named(format_name);
  input_options_finish(&report->options, arguments, format);
  output_file_require_stdout();
  report->options.style.out = stdout;
  report->options.style.has_color = arguments_allow_color(stdout);
  struct error error;
  bool is_done = report_read(report, &error) && format->write(report, &error);
  report_deinit(report);
  return exit_status_of(is_done, &error);
}
