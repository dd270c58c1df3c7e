// Finds how long and how often a thread waits. We see only the waits that a tick falls in, but the
// kernel counts them all, and a thread waits for all the time in which it does not run. Each
// short wait that we see stands for those that we have missed before it.
#pragma once

#include "src/profiling/capture/ptrace/tracer/state.h"

// For a thread that has run since the last tick. Reports the end of the wait that it was in.
void waits_update(struct tracer *tracer, struct traced_thread *thread,
                  const struct proc_stat *stat);

// For a thread that is blocked, and whose schedule is fresh: how long before now the wait's sample
// is to begin.
uint64_t waits_find_earlier_ns(const struct tracer *tracer, struct traced_thread *thread);

// For a thread that has been given a CPU since the last update, and whose schedule is fresh: how
// long it had waited for that. No later sample stands for that time.
uint64_t waits_take_last_delay_ns(struct traced_thread *thread);

// Whether the thread's waits keep escaping us, so that they had better go to a marker.
bool waits_are_too_brief(const struct tracer *tracer, const struct traced_thread *thread);

// Begins a wait, once its sample has been reported.
void waits_open(const struct tracer *tracer, struct traced_thread *thread);

// Reports that the thread's wait, if it is in one, ended so long ago.
void waits_close(struct tracer *tracer, struct traced_thread *thread, uint64_t ago_ns);
