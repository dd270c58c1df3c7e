// At each tick, decides which threads to sample and how much time each sample stands for. A thread
// that runs is stopped. One that is blocked never is: /proc gives its stack pointer and its pc.
#pragma once

#include "src/profiling/capture/stop/tracer/stops.h"

void sampling_begin(struct tracer *tracer);

// With `takes_samples` false, it only finds out which threads have ended.
void sampling_tick(struct tracer *tracer, bool takes_samples);

// For a stop_listener.
void sampling_on_stopped(struct tracer *tracer, struct traced_thread *thread,
                         const struct machine *machine, bool is_in_call);

bool sampling_has_had_all(const struct tracer *tracer);
