// Capture by BPF: a program on the perf events drops the samples that are out of scope, and copies
// the live stack of the others. The rest is as in perf_capture.h, which takes the copier.
#pragma once

#include "src/profiling/capture/perf/stack_copier.h"

// Why this config has no use for the program or cannot have it, or null.
const char *bpf_copier_find_obstacle(const struct capture_config *config);

// Loads the program, or returns null with the cause and the remedy. The arguments must outlive the
// copier.
struct stack_copier *bpf_copier_create(const struct capture_config *config,
                                       struct capture_sink *sink, struct trace_notes *notes,
                                       struct error *error);
