// Copies the stack and a runtime's frames of a thread that stands still, into a report.
#pragma once

#include "src/profiling/capture/ptrace/tracer/state.h"

// The sample has its registers, unless it is refused.
void copying_report(struct tracer *tracer, const struct traced_thread *thread,
                    struct reported_sample sample);

// Takes back the reports from an offset on.
void copying_undo(struct tracer *tracer, size_t offset);
