// tperf script: prints each sample of a trace, for the tools that read the output of `perf script`.
#include "src/base/log.h"
#include "src/cli/commands/commands.h"
#include "src/cli/commands/report_input.h"
#include "src/report/formats.h"
#include "src/session/output_file.h"

static const char help[] =
    "Usage: tperf script [OPTION]... [TRACE]...\n"
    "\n"
    "Prints each sample with its stack, in the order of time and the layout of `perf script`.\n"
    "The default TRACE is " DEFAULT_TRACE
    ", and - is the standard input.\n"
    "\n" INPUT_HELP
    "      --frames WHICH    all (default), language or native.\n"
    "      --no-inline       Leave out inlined functions.\n"
    "\n"
    "Example:\n"
    "  tperf script server.pftrace >server.perf\n";

static bool run(struct report_input *input, const struct input_options *options,
                struct error *error) {
  if (!report_input_read(input, options, &options->traces, NULL, error)) return false;
  if (view_is_of_heap(&input->view, &input->profile))
    return error_set(
        error, "a heap profile keeps sums, and no single samples; use `tperf report -f folded`");
  return format_script(&input->profile, &input->view, options->reading.samples, stdout) ||
         error_out_of_memory(error);
}

int script_main(int argc, char **argv) {
  enum { FRAMES = FIRST_OWN_OPTION, NO_INLINE };
  static const struct option flags[] = {INPUT_FLAGS,
                                        {"frames", required_argument, NULL, FRAMES},
                                        {"no-inline", no_argument, NULL, NO_INLINE},
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};
  struct arguments arguments = {argc, argv, ":h" INPUT_LETTERS, flags, .help = help};
  timed_samples samples = {0};
  struct input_options options = {.reading = {.by_thread = true, .samples = &samples},
                                  .view.frames = FRAMES_ALL,
                                  .weight = WEIGHT_SAMPLES};
  for (int option; (option = arguments_next(&arguments)) != -1;) {
    if (option == FRAMES) options.view.frames = arguments_choice(&arguments, view_frames_names);
    if (option == NO_INLINE) options.view.hides_inlined = true;
    input_options_take(&options, &arguments, option);
  }
  input_options_finish(&options, &arguments);
  output_file_require_stdout();
  struct report_input input = {0};
  struct error error;
  bool is_done = run(&input, &options, &error);
  if (!is_done) log_line("%s", error.message);
  report_input_deinit(&input);
  input_options_deinit(&options);
  VECTOR_FREE(&samples);
  return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
