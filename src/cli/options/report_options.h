// The command lines of `tperf report` and `tperf diff`.
#pragma once

#include "src/cli/options/input_options.h"
#include "src/cli/options/own_globs.h"

struct report_command {
  struct report report;
  const struct report_format *format;
  const char *output;
  own_globs own_globs;
  bool has_guessed_sides;  // Whether some traces are old only by their names.
};

// The command must be all zeros before. A mistake ends the process.
void report_options_parse(struct report_command *command, int argc, char **argv, bool is_diff);
