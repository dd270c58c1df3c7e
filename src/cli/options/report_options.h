// The command lines of `tperf report` and `tperf diff`.
#pragma once

#include "src/cli/commands/report_input.h"
#include "src/cli/options/own_globs.h"
#include "src/report/text/text.h"

enum report_format { REPORT_TEXT, REPORT_FOLDED, REPORT_PPROF, REPORT_HTML };
enum report_order { ORDER_UNSAID, ORDER_BY_SELF, ORDER_BY_TOTAL };

struct report_options {
  struct input_options input;
  trace_paths old_traces;  // Empty unless two are compared.
  bool has_guessed_sides;  // Whether some of those are old only by their names.
  const char *output;
  enum report_format format;

  own_globs own_globs;
  bool embeds_source;
  char source_folders[4096];
  char filters[512];  // As they were typed.

  // For text:
  struct text_style style;  // But for the stream and its colors.
  bool shows_tree;
  bool shows_callers;
  bool shows_timeline;
  enum report_order order;
};

// The options must be all zeros before. A mistake ends the process.
void report_options_parse(struct report_options *options, int argc, char **argv, bool is_diff);
