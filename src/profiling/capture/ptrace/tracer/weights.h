// Keeps the CPU time of each thread that no sample stands for yet, and gives it to its samples.
#pragma once

#include "src/profiling/capture/ptrace/tracer/state.h"

// The kernel's counts of user time and of its own rise in such steps, together.
#define COUNT_STEP_NS (20 * NS_PER_MS)

// Updates the thread's schedule. Returns whether it has run since that was last read.
bool weights_read_time(struct tracer *tracer, struct traced_thread *thread);

// To the nearest whole period.
int64_t weights_to_periods(const struct tracer *tracer, int64_t time_ns);

// Whether the thread is owed so many periods. Where they are very short, it counts longer ones.
bool weights_is_owed(const struct tracer *tracer, const struct traced_thread *thread, int periods);

// Whether a sample would stand for a period or more.
bool weights_is_due(const struct tracer *tracer, const struct traced_thread *thread);

// Sets the sample's periods. False if it stands for none. A stop in a call that was not met exactly
// gets no more than the kernel has counted as its own time, and the rest goes to later samples.
bool weights_take(struct tracer *tracer, struct traced_thread *thread, const struct proc_stat *stat,
                  enum meeting meeting, struct reported_sample *sample);
