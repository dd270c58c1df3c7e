// Copies the Python frames of a thread that is blocked, through /proc. It is for the loop thread.
#pragma once

#include "src/base/cursor.h"
#include "src/profiling/process/proc_file.h"
#include "src/profiling/runtimes/python/layout.h"

// Returns the chain, in `room`. It is true only if the thread did not run meanwhile.
struct cursor python_blocked_walk(struct proc *proc, pid_t tid, const struct python_build *build,
                                  struct buffer *room);
