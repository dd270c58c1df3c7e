// Keeps the CPU time of each thread that no sample stands for yet, and gives it to its samples.
#pragma once

#include "src/profiling/capture/ptrace/tracer/state.h"

// From now on, the targets' CPU time counts.
void weights_begin(struct tracer *tracer);

// Updates the thread's schedule. Returns whether it has run since that was last read.
bool weights_read_time(struct tracer *tracer, struct traced_thread *thread);

// Most short tasks end before we meet them running. Those that we do meet stand for the others too.
void weights_claim_unseen_time(struct tracer *tracer, struct traced_thread *thread);
void weights_give_back(struct tracer *tracer, struct traced_thread *thread);

// Whether the thread is owed so many periods. Where they are very short, it counts longer ones.
bool weights_is_owed(const struct tracer *tracer, const struct traced_thread *thread, int periods);

// Whether a sample would stand for a period or more.
bool weights_is_due(const struct tracer *tracer, const struct traced_thread *thread);

// Sets the sample's periods. False if it stands for none. A stop in a call that was not met exactly
// gets no more than the kernel has counted as its own time, and the rest goes to later samples.
bool weights_take(struct tracer *tracer, struct traced_thread *thread, const struct proc_stat *stat,
                  enum meeting meeting, struct reported_sample *sample);
