// Decides whether we may attach to a process without harm.
#pragma once

#include "src/base/error.h"
#include "src/profiling/attach/process_view.h"
#include "src/profiling/memory/attach_protocol.h"

// Touches no thread. The error says why not, and what to do instead.
bool fitness_check(const struct process_view *process, struct error *error);

// For a thread that we hold. Fills in what the library must know of seccomp.
bool fitness_check_filters(pid_t pid, pid_t tid, struct heap_attachment *attachment,
                           struct error *error);
