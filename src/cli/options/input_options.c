#include "src/cli/options/input_options.h"

#include "src/session/output_file.h"

void input_options_add_trace(trace_paths *traces, const struct arguments *arguments, char *path) {
  if (!VECTOR_PUSH(traces, path)) arguments_fail(arguments, "out of memory; give fewer traces");
}

void input_options_take(struct report_options *options, const struct arguments *arguments) {
  if (arguments_is(arguments, "input")) input_options_add_trace(options->traces, arguments, optarg);
  if (arguments_is(arguments, "process")) options->view.process = optarg;
  if (arguments_is(arguments, "thread")) options->view.thread = optarg;
  if (arguments_is(arguments, "no-tasks")) options->view.hides_tasks = true;
  if (arguments_is(arguments, "from")) options->reading.from_ns = arguments_time_ns(arguments);
  if (arguments_is(arguments, "to")) options->reading.to_ns = arguments_time_ns(arguments) ?: 1;
  if (arguments_is(arguments, "event")) options->reading.event = optarg;
  if (arguments_is(arguments, "frames"))
    options->view.frames = arguments_choice(arguments, view_frames_names);
  if (arguments_is(arguments, "no-inline")) options->view.hides_inlined = true;
  options->has_frames |= arguments_is(arguments, "frames");
}

void input_options_finish(struct report_options *options, const struct arguments *arguments,
                          const struct report_format *format) {
  for (; optind < arguments->count; optind++)
    input_options_add_trace(options->traces, arguments, arguments->words[optind]);
  if (!options->traces->count) input_options_add_trace(options->traces, arguments, DEFAULT_TRACE);
  if (options->reading.to_ns && options->reading.to_ns <= options->reading.from_ns)
    arguments_fail(arguments, "--to is not after --from; give a later time");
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
