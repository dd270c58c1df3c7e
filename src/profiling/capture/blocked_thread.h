// A sample of a thread that is blocked, taken from /proc. The thread is never stopped or woken,
// which could make its system call fail. So the only registers are the stack pointer and the pc,
// and the caller must find out by other means whether the thread ran meanwhile.
#pragma once

#include "src/profiling/common/sample.h"
#include "src/profiling/process/proc.h"

// Fills in the registers and the stack, whose bytes go into `copy`. It leaves them out if we may
// not trace the thread. False if the thread is not blocked.
bool blocked_thread_sample(struct proc *proc, size_t stack_bytes, struct buffer *copy,
                           struct sample *sample);
