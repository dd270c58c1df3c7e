// Reports what program a traced process runs, and where its code is.
#pragma once

#include "src/profiling/capture/ptrace/tracer/state.h"

// When a process's mappings are read again, beside after an exec. Reading many takes milliseconds,
// so a thread is held for that only if their total size has changed.
enum mappings_check {
  MAPPINGS_AT_TICK,      // Read them if that is slow, and due.
  MAPPINGS_BEFORE_STOP,  // Read them if that is due.
  MAPPINGS_DURING_STOP,  // Read them if that is quick, and due.
};

// `stat` is the thread's own, and fresh. False if there is nothing to sample yet: the process is in
// an exec, or is the command before its own.
bool programs_follow(struct tracer *tracer, struct traced_thread *thread,
                     const struct proc_stat *stat, enum mappings_check check);

// Reports a process and its threads as new, unless that is done. The function above does it too.
void programs_announce(struct tracer *tracer, struct traced_process *process);
