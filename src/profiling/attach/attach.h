// Puts the heap library into a running process, or finds it there, and gives it a new control page.
// This blocks. A helper process does the work, and finishes what it has begun if tperf is killed or
// suspended: a wait that a stop has cut stays cut unless the tracer mends it.
#pragma once

#include "src/profiling/attach/library_image.h"

// Returns the memory file of the control page, or -1. The error then says why, and what to do, but
// is empty if the process has ended or `is_cancelled` was set.
int attach_to_process(const struct library_image *image, pid_t pid,
                      const _Atomic bool *is_cancelled, struct error *error);
