// tperf annotate: prints one function's source and instructions, with their shares of its samples.
#include "src/cli/commands/commands.h"
#include "src/cli/options/input_options.h"
#include "src/report/analysis/tree_names.h"

static const char help[] =
    "Usage: tperf annotate [OPTION]... FUNCTION [TRACE]...\n"
    "\n"
    "Prints a function's source and its instructions, each with its share of the function: by\n"
    "itself, and in total with what it calls. FUNCTION may lack its scope and parameters, or be a\n"
    "glob. The default TRACE is " DEFAULT_TRACE
    ".\n"
    "\n"
    "      --all             Also print the long stretches that have few samples.\n"
    "      --source-dir DIR  Look here first for source files. May be repeated.\n"
    "      --symbol-dir DIR  Also look here for the binary and its debug file. May be repeated.\n"
    "      --full-names      Do not shorten C++ and Rust names.\n"
    "      --stdio           As in perf. It changes nothing.\n" INPUT_HELP
    "\n"
    "Example:\n"
    "  tperf annotate parse_line\n";

int annotate_main(int argc, char **argv) {
  struct arguments arguments = {argc, argv, .help = help};
  struct report report = {.options.style.max_name_bytes = USUAL_NAME_BYTES};
  struct report_options *options = &report.options;
  while (arguments_next(&arguments)) {
    if (arguments_is(&arguments, "all")) options->shows_all_code = true;
    if (arguments_is(&arguments, "source-dir"))
      arguments_folder(&arguments, options->source_folders, sizeof options->source_folders);
    if (arguments_is(&arguments, "symbol-dir"))
      arguments_folder(&arguments, options->symbol_folders, sizeof options->symbol_folders);
    if (arguments_is(&arguments, "full-names")) options->style.max_name_bytes = 0;
    input_options_take(options, &arguments);
  }
  if (optind == argc)
    arguments_fail(&arguments, "give the name of a function that `tperf report` lists");
  options->function = argv[optind++];
  return input_options_run(&report, &arguments, "annotation");
}
