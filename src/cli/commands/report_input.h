// What the commands that read traces share: the options that choose samples, and the reading of one
// or more traces into a profile.
#pragma once

#include "src/base/error.h"
#include "src/cli/options/arguments.h"
#include "src/report/analysis/suppressions.h"
#include "src/report/read/trace_set.h"

enum input_weight {
  WEIGHT_SAMPLES,
  WEIGHT_EVENT,
  WEIGHT_SAMPLES_BUT_FOR_WAITS,
};

struct input_options {
  trace_paths traces;
  struct read_options reading;
  struct view view;  // But for the event and the weight.
  enum input_weight weight;
  struct suppressions suppressions;
  const char *function;  // The one that the report is on. May be null.
};

// A command's own options are numbered from FIRST_OWN_OPTION.
enum { THREAD = 256, FROM, TO, FIRST_OWN_OPTION };

#define INPUT_LETTERS "i:p:e:"
#define INPUT_FLAGS                                                                       \
  {"input", required_argument, NULL, 'i'}, {"process", required_argument, NULL, 'p'},     \
      {"pid", required_argument, NULL, 'p'}, {"thread", required_argument, NULL, THREAD}, \
      {"tid", required_argument, NULL, THREAD}, {"from", required_argument, NULL, FROM},  \
      {"to", required_argument, NULL, TO}, {                                              \
    "event", required_argument, NULL, 'e'                                                 \
  }
#define INPUT_HELP                                                            \
  "  -i, --input TRACE     Another way to name a trace.\n"                    \
  "  -p, --process WHICH   A pid, or a glob for the name.\n"                  \
  "      --thread WHICH    A tid, or a glob for the name.\n"                  \
  "      --from TIME       Since the start of the recording, such as 1.5s.\n" \
  "      --to TIME\n"                                                         \
  "  -e, --event NAME      One of the trace's events or followers.\n"

// A mistake ends the process. The second takes the remaining arguments as the traces.
void input_options_take(struct input_options *options, const struct arguments *arguments,
                        int option);
void input_options_finish(struct input_options *options, const struct arguments *arguments);
void input_options_add_trace(trace_paths *traces, const struct arguments *arguments, char *path);
void input_options_deinit(struct input_options *options);

// All zeros before it is read.
struct report_input {
  struct profile profile;
  struct view view;
  bool *hidden_stacks;
  bool *unfolded;
};

// Adds the traces up, and warns of what they lack. With `like`, it takes the same event and weight
// as that.
bool report_input_read(struct report_input *input, const struct input_options *options,
                       const trace_paths *paths, const struct report_input *like,
                       struct error *error);
void report_input_deinit(struct report_input *input);
