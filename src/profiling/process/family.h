// Finds the descendants of running processes in /proc. For the loop thread only.
#pragma once

#include "src/base/vector.h"
#include "src/profiling/process/proc.h"
#include "src/profiling/process/scope.h"

typedef VECTOR(int32_t) pid_vector;

static inline struct pid_list pid_list_of(const pid_vector *vector) {
  return (struct pid_list){vector->items, vector->count};
}

// Appends the descendants of `ancestors` that are not yet among `processes`, parents first. The
// profiler and its own descendants are left out, since its shell may be an ancestor. False when
// out of memory.
bool family_add_descendants(struct proc *proc, struct pid_list ancestors, pid_vector *processes);

// The id of the newest task, or zero. Later ones have higher ids, until those wrap.
pid_t family_read_last_pid(void);

// False when out of memory.
bool pid_vector_append(pid_vector *vector, struct pid_list pids);
