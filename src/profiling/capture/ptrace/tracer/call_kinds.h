// What the kernel's calls do when they find a signal pending, which is how they see our stop.
// transfer.h has those that return a short count, and README.md lists all the kinds.
#pragma once

#include "src/profiling/capture/ptrace/tracer/machine.h"

// For a call that has failed. Whether it may have done so for a signal, and can be made again.
bool call_kinds_has_given_up(const struct system_call *call);

// Whether a call that is made again has to do its work again, so that stops could starve it. A wait
// has no work to lose.
bool call_kinds_may_lose_work(pid_t tid, const struct system_call *call);

bool call_kinds_is_wait(int64_t number);

// Whether a wait ends at the same time however often it is stopped.
bool call_kinds_keeps_time_out(int64_t number);

// Whether a call takes next to no time, and often ends with the thread's loss of its CPU.
bool call_kinds_often_yields(int64_t number);

// Whether a thread that is blocked in this call gets EINTR even from a signal that it ignores.
bool call_kinds_is_fragile_wait(int64_t number);
