// The options that the commands which read traces share.
#pragma once

#include "src/cli/options/shared_flags.h"
#include "src/report/formats.h"

#define INPUT_HELP                                                                                 \
  "  -i, --input TRACE     Another way to name a trace.\n"                                         \
  "  -p, --process WHICH   A pid, or a glob for the name.\n"                                       \
  "      --thread WHICH    A tid, or a glob for the name.\n" NO_TASKS_HELP                         \
  "      --label KEY=GLOB  Only what has this label. May be repeated.\n"                           \
  "      --host GLOB       Short for --label host=GLOB, and so are the next two.\n"                \
  "      --container GLOB\n"                                                                       \
  "      --unit GLOB\n"                                                                            \
  "      --from TIME       Since the start of the recording, such as 1.5s, or a clock time such\n" \
  "                        as 14:30 or '2027-01-02 14:30 UTC'.\n"                                  \
  "      --to TIME\n"                                                                              \
  "  -e, --event NAME      One of the trace's events or followers.\n"

// A mistake ends the process. The second takes the remaining arguments as the traces.
void input_options_take(struct report_options *options, const struct arguments *arguments);
void input_options_finish(struct report_options *options, const struct arguments *arguments,
                          const struct report_format *format);
void input_options_add_trace(trace_paths *traces, const struct arguments *arguments, char *path);

void input_options_take_traces(struct report_options *options, const struct arguments *arguments);

// These read the last flag's value: a clock time, or else the time since the start that they
// return.
uint64_t input_options_time(const struct arguments *arguments, struct clock_time *clock);
uint64_t input_options_end_time(const struct arguments *arguments,
                                struct clock_time *clock);  // Not zero.
void input_options_check_range(const struct arguments *arguments, const char *from_flag,
                               const char *to_flag, const struct clock_range *clock,
                               uint64_t from_ns, uint64_t to_ns);

// Finishes the options, prints the report in the format of this name, and returns the exit status.
int input_options_run(struct report *report, const struct arguments *arguments,
                      const char *format_name);
