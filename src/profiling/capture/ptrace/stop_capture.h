// The capture by stopping, which needs no privilege and no perf events: a tracer process stops each
// thread that runs, for a moment. tracer/README.md explains how.
#pragma once

#include "src/profiling/capture/capture.h"

// Each sample stops a thread for 60 to 250 microseconds.
enum { STOP_DEFAULT_FREQUENCY = 200, STOP_MAX_FREQUENCY = 20000 };

// What the config asks for that only perf events can give, or null.
const char *stop_capture_find_obstacle(const struct capture_config *config);

// Returns null on failure. All that it is given must outlive the capture.
struct capture *stop_capture_open(struct capture_config *config, struct capture_sink *sink,
                                  uv_loop_t *loop, struct trace_notes *notes, struct error *error);
