// The options that the commands which read traces share.
#pragma once

#include "src/cli/options/shared_flags.h"
#include "src/report/formats.h"

#define INPUT_HELP                                                            \
  "  -i, --input TRACE     Another way to name a trace.\n"                    \
  "  -p, --process WHICH   A pid, or a glob for the name.\n"                  \
  "      --thread WHICH    A tid, or a glob for the name.\n" NO_TASKS_HELP    \
  "      --from TIME       Since the start of the recording, such as 1.5s.\n" \
  "      --to TIME\n"                                                         \
  "  -e, --event NAME      One of the trace's events or followers.\n"

// A mistake ends the process. The second takes the remaining arguments as the traces.
void input_options_take(struct report_options *options, const struct arguments *arguments);
void input_options_finish(struct report_options *options, const struct arguments *arguments,
                          const struct report_format *format);
void input_options_add_trace(trace_paths *traces, const struct arguments *arguments, char *path);

// Finishes the options, prints the report in the format of this name, and returns the exit status.
int input_options_run(struct report *report, const struct arguments *arguments,
                      const char *format_name);
