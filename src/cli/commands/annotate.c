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
  enum { ALL = FIRST_OWN_OPTION, SOURCE_DIR, SYMBOL_DIR, FULL_NAMES, STDIO };
  static const struct option flags[] = {{"all", no_argument, NULL, ALL},
                                        {"source-dir", required_argument, NULL, SOURCE_DIR},
                                        {"symbol-dir", required_argument, NULL, SYMBOL_DIR},
                                        {"full-names", no_argument, NULL, FULL_NAMES},
                                        {"stdio", no_argument, NULL, STDIO},
                                        INPUT_FLAGS,
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};
  struct arguments arguments = {argc, argv, ":h" INPUT_LETTERS, flags, .help = help};
  struct report report = {.options.style.max_name_bytes = USUAL_NAME_BYTES};
  struct report_options *options = &report.options;
  for (int option; (option = arguments_next(&arguments)) != -1;) {
    if (option == ALL) options->shows_all_code = true;
    if (option == SOURCE_DIR)
      arguments_folder(&arguments, options->source_folders, sizeof options->source_folders);
    if (option == SYMBOL_DIR)
      arguments_folder(&arguments, options->symbol_folders, sizeof options->symbol_folders);
    if (option == FULL_NAMES) options->style.max_name_bytes = 0;
    input_options_take(options, &arguments, option);
  }
  if (optind == argc)
    arguments_fail(&arguments, "give the name of a function that `tperf report` lists");
  options->function = argv[optind++];
  return input_options_run(&report, &arguments, "annotation");
}
