// Opens the best capture that a config allows and this machine gives.
#pragma once

#include "src/profiling/capture/capture.h"

// Which one runs, and if that is not BPF, why not.
struct capture_outcome {
  enum capture_method method;
  struct error obstacle;
  bool is_fallback;  // Whether BPF would have served, if we could have used it.
};

// Returns null on failure. In `notes` it says which capture runs, and where that has to differ from
// the config. All that it is given must outlive the capture.
struct capture *capture_choice_open(struct capture_config *config, struct capture_sink *sink,
                                    uv_loop_t *loop, struct trace_notes *notes,
                                    struct capture_outcome *outcome, struct error *error);

// Writes the outcome into the trace.
void capture_choice_note(const struct capture_outcome *outcome, struct trace_notes *notes);
