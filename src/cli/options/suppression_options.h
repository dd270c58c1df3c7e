// The options that leave stacks out, which `tperf heap` and `tperf report` share. A mistake ends
// the process.
#pragma once

#include "src/cli/options/arguments.h"
#include "src/report/analysis/suppressions.h"

// Each reads the value of the last option: a pattern, or the path of a file in LeakSanitizer's
// format.
void suppression_options_take_pattern(struct suppressions *suppressions,
                                      const struct arguments *arguments);
void suppression_options_take_file(struct suppressions *suppressions,
                                   const struct arguments *arguments);
