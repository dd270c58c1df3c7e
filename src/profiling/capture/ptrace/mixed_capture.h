// Perf's copy for most processes, and the capture by stopping for those whose runtime has a copier,
// which perf's copy cannot run.
//
// Perf events go on reporting the changes to every task. The tracer adds only samples, which are
// put among perf's records in the order of time. From the moment at which the tracer has taken a
// process, perf's samples of it are dropped, until it runs an exec or may no longer be traced.
#pragma once

#include "src/profiling/capture/capture.h"

struct mixed_plan {
  uint32_t samples_per_stop;  // Each stands for a period of the config, so all weigh the same.
  // The capture keeps these:
  uint64_t stopped_processes;
  uint64_t stopped_runtimes;  // A bit for each id.
};

// Takes over `events`, a capture by perf's copy that has not started, unless this returns null for
// lack of memory. The tracer starts with the first such process. All that this is given must
// outlive the capture.
struct capture *mixed_capture_create(struct capture *events, const struct capture_config *config,
                                     struct mixed_plan *plan, uv_loop_t *loop,
                                     struct trace_notes *notes);
