// The kernel reports no mremap. So code can come to lie where we still see a file: over its code,
// or where a library was before it was unloaded. This finds such code in /proc/PID/maps, and makes
// it generated code, which gets a file's names only where its bytes are the file's.
//
// /proc is ahead of the samples, so a look covers all that were taken before it. What is moved must
// have been mapped as code, which is reported. A process is therefore looked at before its samples
// are used, as far as a small share of the loop thread's time allows. If a look finds only a
// loader's code, which would not run elsewhere, the next comes at a new mapping or after a second.
#pragma once

#include "src/base/clock.h"
#include "src/base/macros.h"
#include "src/profiling/process/process.h"

void silent_moves_look(struct process *process, struct process_context *context);

// Comes before a sample of that real time takes the process's space.
static inline void silent_moves_follow(struct process *process, struct process_context *context,
                                       uint64_t time_ns) {
  if (UNLIKELY(time_ns >=
                   process->moves_known_until_ns + (process->has_only_loaded_code ? NS_PER_S : 0) &&
               time_ns >= context->moves_rest_until_ns && process->space))
    silent_moves_look(process, context);
}
