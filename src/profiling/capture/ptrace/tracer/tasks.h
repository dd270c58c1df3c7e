// Finds a tracer's processes and threads, and reports what becomes of them. We trace a thread only
// for the moment of a sample, so the kernel tells us nothing: it all comes from /proc.
#pragma once

#include "src/profiling/capture/ptrace/tracer/state.h"

void tasks_init(struct tracer *tracer);

// Leaves out the tasks that have started so far.
void tasks_skip_past(struct tracer *tracer);

// Adds a process that the capture knows of, or those of its threads that are new.
void tasks_add_target(struct tracer *tracer, pid_t pid);

// Adds the threads and descendants that have started since the last call.
void tasks_find_new(struct tracer *tracer);

// False if no task on the machine has started between that call and this one's return.
bool tasks_may_have_started(struct tracer *tracer);

// Reports and forgets those that have ended.
void tasks_sweep(struct tracer *tracer);
