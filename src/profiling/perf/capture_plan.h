// Chooses the capture of a linux.perf source, for `tperf` and `traced_perf`, and opens it. The plan
// is made first, since a command that is to be stopped must be forked under a tracer.
#pragma once

#include "src/profiling/capture/capture.h"

enum stop_reason { STOP_ASKED_FOR, STOP_FOR_LACK_OF_RIGHTS, STOP_FOR_FAILURE, STOP_FOR_RUNTIME };

struct capture_plan {
  enum capture_method method;  // CAPTURE_BPF becomes CAPTURE_PERF if its program cannot be used.
  enum stop_reason stop_reason;
  struct error obstacle;  // Why a lighter capture does not serve, as a clause that follows "since".
  uint32_t expected_runtime;  // Guessed from the command's file names, to load its copier early.
};

// What a host knows of the targets. With all zeros, threads are stopped only if the config says so.
struct capture_targets {
  bool may_stop;  // Whether they are `pids`, or else a command, and no option needs perf events.
  bool wants_runtimes;
  struct pid_list pids;
  struct pid_list parents;  // Those among `pids` whose descendants are targets too.
  struct buffer programs;   // The paths of the files that the command runs, each terminated.
};

// Gives a config that has no rate the default of its capture. It fails if no capture can serve.
// With `may_stop` it may fork, so the caller has started no thread yet.
bool capture_plan_make(struct capture_plan *plan, struct capture_config *config,
                       const struct capture_targets *targets, struct error *error);

// Returns null on failure. In `notes` it says where the capture has to differ from the config. All
// that it is given must outlive the capture.
struct capture *capture_plan_open(struct capture_plan *plan, struct capture_config *config,
                                  struct capture_sink *sink, uv_loop_t *loop,
                                  struct trace_notes *notes, struct error *error);

// Writes into the trace which capture runs.
void capture_plan_note(const struct capture_plan *plan, struct trace_notes *notes);
