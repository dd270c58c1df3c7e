// Chooses the capture of a linux.perf source, for `tperf` and `traced_perf`, and opens it. The plan
// is made first, since a command that is to be stopped must be forked under a tracer.
#pragma once

#include "src/profiling/capture/ptrace/mixed_capture.h"

enum stop_reason { STOP_ASKED_FOR, STOP_FOR_LACK_OF_RIGHTS, STOP_FOR_FAILURE };

struct capture_plan {
  enum capture_method method;  // CAPTURE_BPF becomes CAPTURE_PERF if its program cannot be used.
  enum stop_reason stop_reason;
  struct error obstacle;  // Why a lighter capture does not serve, as a clause that follows "since".
  uint32_t expected_runtime;  // Its copier is loaded early.
  struct mixed_plan mixed;    // All zeros unless single processes are stopped beside perf's copy.
  bool needs_parent_tracer;   // Whether a command must be forked under a tracer.
};

// What a host knows of the targets. With all zeros, threads are stopped only if the config says so.
struct capture_targets {
  bool may_stop;  // Whether they are `pids`, or else a command, and no option needs perf events.
  bool wants_runtimes;
  struct pid_list pids;
  struct pid_list parents;    // Those among `pids` whose descendants are targets too.
  uint32_t expected_runtime;  // A guess, or none.
};

// Gives a config that has no rate the default of its capture. It fails if no capture can serve.
bool capture_plan_make(struct capture_plan *plan, struct capture_config *config,
                       const struct capture_targets *targets, struct error *error);

// Returns null on failure. In `notes` it says where the capture has to differ from the config. All
// that it is given must outlive the capture.
struct capture *capture_plan_open(struct capture_plan *plan, struct capture_config *config,
                                  struct capture_sink *sink, uv_loop_t *loop,
                                  struct trace_notes *notes, struct error *error);

// Writes into the trace which capture runs.
void capture_plan_note(const struct capture_plan *plan, struct trace_notes *notes);
