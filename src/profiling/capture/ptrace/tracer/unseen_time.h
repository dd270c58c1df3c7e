// Finds a place for the CPU time of tasks that ended before a sample could stand for it.
#pragma once

#include "src/profiling/capture/ptrace/tracer/state.h"

// Leaves out the CPU time that the targets have used so far.
void unseen_time_skip_past(struct tracer *tracer);
void unseen_time_skip_thread(struct tracer *tracer, struct traced_thread *thread);

// For a thread's first sample. Most short tasks end before we meet them running, so those that we
// do meet stand for the others too.
void unseen_time_claim(struct tracer *tracer, struct traced_thread *thread);

// For a process whose threads have all ended: the periods that it has used beyond its samples, if
// they are too many to leave to other programs. That happens when we have had no CPU for long.
uint32_t unseen_time_take_leftover(struct tracer *tracer, struct traced_process *process);
