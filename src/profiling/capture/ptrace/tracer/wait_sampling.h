// Takes the stacks of threads that wait. A thread that is blocked is never stopped: /proc gives its
// stack pointer and its pc.
#pragma once

#include "src/profiling/capture/ptrace/tracer/state.h"

// `stat` need not be fresh. False unless the thread is blocked, and its wait is now open.
bool wait_sampling_try(struct tracer *tracer, struct traced_thread *thread,
                       const struct proc_stat *stat);

// Whether a thread that counts as running waits for a CPU, and is to be stopped to see where. On a
// busy machine, that is most of a short wait's time.
bool wait_sampling_wants_stop(const struct tracer *tracer, const struct traced_thread *thread);

// At that stop. The sample has its registers.
void wait_sampling_take_queued(struct tracer *tracer, struct traced_thread *thread,
                               const struct machine *machine, struct reported_sample sample);
