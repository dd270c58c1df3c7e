// Decides which threads to sample, at each tick and at each visit. A thread that has a CPU at that
// moment is stopped.
#pragma once

#include "src/profiling/capture/ptrace/tracer/stops.h"

// With `takes_samples` false, it only finds out which tasks have started and ended.
void sampling_tick(struct tracer *tracer, bool takes_samples);

// Samples the thread whose CPU we have just taken, if that is one of those that need visits.
void sampling_visit(struct tracer *tracer);

// For a stop_listener.
void sampling_on_stopped(struct tracer *tracer, struct traced_thread *thread,
                         const struct machine *machine, bool is_in_call);

bool sampling_has_had_all(const struct tracer *tracer);
