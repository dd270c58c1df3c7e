// For a tracer that works beside perf events. It samples only the processes that are handed to it,
// each from that moment until it is taken back. Perf events stand for all other time, that of the
// process's children included.
#pragma once

#include "src/profiling/capture/ptrace/tracer/state.h"

// Answers with a REPORT_TAKEN for each thread, or with a REPORT_REFUSED. The reports repeat the
// order's number. A program's own tracer runs none of its runtime's code, and gets no answer.
void handover_take(struct tracer *tracer, pid_t pid, uint64_t number);

// No further stop of the process begins.
void handover_release(struct tracer *tracer, pid_t pid);

// For each tick of a released process: has it forgotten, once we trace none of its threads.
void handover_forget_if_free(struct tracer *tracer, struct traced_process *process);
