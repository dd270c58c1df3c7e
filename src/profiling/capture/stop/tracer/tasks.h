// Finds a tracer's processes and threads, and reports what becomes of them. We trace a thread only
// for the moment of a sample, so the kernel tells us nothing: it all comes from /proc.
#pragma once

#include "src/profiling/capture/stop/tracer/state.h"

void tasks_init(struct tracer *tracer);

// Adds a process that the capture knows of, with all its threads.
void tasks_add_target(struct tracer *tracer, pid_t pid);

// Adds the threads and descendants that have started since the last call.
void tasks_find_new(struct tracer *tracer);

// Each is false, and sets `has_ended`, if the thread has.
bool tasks_read_schedule(struct tracer *tracer, struct traced_thread *thread,
                         struct schedule *schedule);
bool tasks_read_stat(struct tracer *tracer, struct traced_thread *thread, struct proc_stat *stat);

// For a thread that counts as running. Whether it has surely been woken, and is yet to get a CPU.
// It updates the thread's `sleeps` and `preemptions`.
bool tasks_is_just_woken(struct tracer *tracer, struct traced_thread *thread);

// Reports and forgets those that have ended.
void tasks_sweep(struct tracer *tracer);

// All the CPU time so far of the processes, and of those that they or we have reaped.
uint64_t tasks_read_total_cpu_ns(struct tracer *tracer);
