// Moves the tracer to the CPUs of threads that cannot be sampled fairly from another.
//
// A stop takes microseconds to reach another CPU. A thread that comes out of a system call in that
// time stops there, and one that works in bursts is asleep again. And a thread that waits for a CPU
// stands where it lost it, which is often a call such as sched_yield(). So the tracer goes to sleep
// on the thread's own CPU. Its timer then takes that CPU at a random instruction, as the timer of a
// perf event would, and the thread stays there until it has been asked to stop.
#pragma once

#include "src/profiling/capture/ptrace/tracer/state.h"

void visits_init(struct tracer *tracer);

// Has a thread visited for a while, since it was met in a call or works in short bursts.
void visits_ask(const struct tracer *tracer, struct traced_thread *thread);

// After a tick: lists the threads to visit until the next.
void visits_choose_threads(struct tracer *tracer);

// Goes to where the tracer is to sleep, and returns until when: the time of a visit, or `tick_ns`.
uint64_t visits_prepare_sleep(struct tracer *tracer, uint64_t tick_ns);

// Returns whether this is a visit.
bool visits_on_wake(struct tracer *tracer, bool has_timed_out);

// For a thread that wants the CPU that we are on. NOT_MET unless we took it from that thread.
enum meeting visits_meet(struct tracer *tracer, struct traced_thread *thread);

// Leaves the CPU to a thread that we have asked to stop.
void visits_yield_cpu(struct tracer *tracer);
