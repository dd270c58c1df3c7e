// tperf script: prints each sample of a trace, for the tools that read the output of `perf script`.
#include "src/cli/commands/commands.h"
#include "src/cli/options/input_options.h"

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

int script_main(int argc, char **argv) {
  struct arguments arguments = {argc, argv, .help = help};
  struct report report = {0};
  while (arguments_next(&arguments)) input_options_take(&report.options, &arguments);
  return input_options_run(&report, &arguments, "script");
}
