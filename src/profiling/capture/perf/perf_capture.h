// Capture by the kernel's perf rings, into which the kernel copies registers and, unless a copier
// does that, stacks. The rings are read at each tick, when one of samples is filling up, and at
// once when a process changes, while /proc still shows it.
#pragma once

#include "src/profiling/capture/perf/stack_copier.h"

// Resolves the config's events, or returns null. In `notes` it says where it has to differ from the
// config. All that it is given must outlive the capture.
struct capture *perf_capture_create(struct capture_config *config, struct capture_sink *sink,
                                    uv_loop_t *loop, struct trace_notes *notes,
                                    struct error *error);

typedef struct stack_copier *stack_copier_maker(const struct capture_config *config,
                                                struct capture_sink *sink,
                                                struct trace_notes *notes, struct error *error);

// With no maker, the kernel copies the stacks. After a failure, `has_copier` says whether it came
// after the making, and this may be called again.
bool perf_capture_open_events(struct capture *capture, stack_copier_maker *make_copier,
                              bool *has_copier, struct error *error);
