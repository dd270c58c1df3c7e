// The flags that say what a diff compares, and which of the traces are old. A mistake in one ends
// the process.
#pragma once

#include "src/cli/options/arguments.h"
#include "src/report/report.h"

#define DIFF_HELP                                                                                \
  "Comparing:\n"                                                                                 \
  "      --old TRACE...    Runs of the old program. Their spread tells a change from noise.\n"   \
  "      --new TRACE...    Runs of the new one.\n"                                               \
  "      --fail-above N%   Exit with 3 if the total, or that of --function, has grown by more\n" \
  "                        than this and the noise, or with 4 if the runs cannot tell.\n"        \
  "      --old-from TIME   Compare this period with that of --from and --to, by rate.\n"         \
  "      --old-to TIME\n"                                                                        \
  "\n"

// The caller sets the first field, and zeroes the rest.
struct diff_sides {
  struct report_options *options;
  // The value of each --diff and the traces that directly follow it, with a null after them.
  trace_paths diff_words;
  bool has_old_flag, has_new_flag;
  bool are_guessed;  // Whether some traces are old only by their names.
};

void diff_sides_take(struct diff_sides *sides, const struct arguments *arguments);
// For `tperf diff`, this also takes the operands.
void diff_sides_finish(struct diff_sides *sides, const struct arguments *arguments, bool is_diff);
