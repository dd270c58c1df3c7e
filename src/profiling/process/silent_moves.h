// The kernel reports no mremap. So code can come to lie where we still see a file: over its code,
// or where a library was before it was unloaded. This finds such code in /proc/PID/maps, and makes
// it generated code, which gets a file's names only where its bytes are the file's.
//
// /proc is ahead of the samples, so a look covers all that were taken before it. What is moved must
// have been mapped as code, which is reported. A process that has generated code is therefore
// looked at before its samples are used, as far as a small share of the loop thread's time allows.
// Any other can only move a file, and is looked at once a second.
#pragma once

#include "src/base/clock.h"
#include "src/base/macros.h"
#include "src/profiling/process/process.h"

void silent_moves_look(struct process *process, struct process_context *context, uint64_t time_ns);

// Comes before a sample of that real time takes the process's space.
static inline void silent_moves_follow(struct process *process, struct process_context *context,
                                       uint64_t time_ns) {
  if (UNLIKELY(time_ns >= context->moves_rest_until_ns && process->space &&
               time_ns >= process->moves_known_until_ns +
                              (process->space->generated_mappings ? 0 : NS_PER_S)))
    silent_moves_look(process, context, time_ns);
}
