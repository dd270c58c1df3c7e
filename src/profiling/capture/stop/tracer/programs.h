// Reports what program a traced process runs, and where its code is.
#pragma once

#include "src/profiling/capture/stop/tracer/state.h"

// `stat` is the thread's own, and fresh. With `wants_mappings`, they are read again if they may
// have changed. False if there is nothing to sample yet: the process is in an exec, or is the
// command before its own.
bool programs_follow(struct tracer *tracer, struct traced_thread *thread,
                     const struct proc_stat *stat, bool wants_mappings);
