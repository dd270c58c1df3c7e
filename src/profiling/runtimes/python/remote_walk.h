// The walk of walk.h, over another process's memory.
#pragma once

#include "src/profiling/runtimes/python/walk_state.h"
#include "src/profiling/runtimes/remote_memory.h"

struct python_remote_walk {
  struct python_walk walk;
  struct remote_memory memory;
};

void python_remote_walk_run(struct python_remote_walk *remote);
