// The kernel's limits on perf events.
#pragma once

#include "src/profiling/capture/capture.h"

// perf_event_open(2), with the descriptor closed on exec.
int kernel_open_event(const struct perf_event_attr *attr, pid_t pid, int cpu, int group);

// The sysctl kernel.perf_event_NAME, or zero.
int64_t kernel_setting(const char *name);

// Whether we may read them, which fewer users may than take their samples.
bool kernel_gives_tracepoint_fields(void);

// How much ring memory we may lock, if no other instance has any.
uint64_t kernel_lockable_bytes(void);

// How many descriptors events may take under this RLIMIT_NOFILE, so that the rest of us has enough.
uint64_t kernel_descriptors_for_events(uint64_t limit);
