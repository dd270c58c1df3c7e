// The capture by stopping, which needs no privilege and no perf events: a tracer process stops each
// thread that runs, for a moment. tracer/README.md explains how.
#pragma once

#include "src/profiling/capture/capture.h"
#include "src/profiling/capture/ptrace/messages.h"

// Each sample stops a thread for 60 to 250 microseconds.
enum { STOP_DEFAULT_FREQUENCY = 200, STOP_MAX_FREQUENCY = 20000 };

// What the config asks for that only perf events can give, or null.
const char *stop_capture_find_obstacle(const struct capture_config *config);

// Returns null on failure. All that it is given must outlive the capture.
struct capture *stop_capture_open(struct capture_config *config, struct capture_sink *sink,
                                  uv_loop_t *loop, struct trace_notes *notes, struct error *error);

// The rest is for a tracer that works beside perf events, and samples only the processes that are
// handed to it. Its reports wait for stop_capture_read_until. The sink's `on_pass` only says that
// they should not wait any longer.
struct tracer_listener {
  struct capture_sink sink;
  // Takes each report of a handover.
  void (*on_answer)(struct tracer_listener *listener, const struct tracer_report *report);
};

// As stop_capture_open, but the capture has started.
struct capture *stop_capture_open_beside(struct capture_config *config,
                                         struct tracer_listener *listener, uv_loop_t *loop,
                                         struct trace_notes *notes, struct error *error);
void stop_capture_hand_over(struct capture *capture, pid_t pid, uint64_t number);
void stop_capture_release(struct capture *capture, pid_t pid);

// Gives the listener what the tracer has sent of the time until then, which must have passed.
void stop_capture_read_until(struct capture *capture, uint64_t time_ns);
// Whether reports from before the last `read` may be still to come.
bool stop_capture_awaits_flush(const struct capture *capture);
