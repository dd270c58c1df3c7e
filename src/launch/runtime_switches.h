// Turns on, in the memory of a command's processes, what their runtimes need to describe their code
// exactly. Unlike a flag or a variable, that prints nothing, and no further process inherits it.
#pragma once

#include "src/profiling/process/process.h"

// All zeros is one that has seen no process.
struct runtime_switches {
  struct hash_map settled;  // The serials of the runtimes' mapped files that need no further look.
};

// For a process of the command that has begun to generate code, and for each of its threads after
// that.
void runtime_switches_note(struct runtime_switches *switches, const struct process *process);
void runtime_switches_deinit(struct runtime_switches *switches);
