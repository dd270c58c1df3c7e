// Has a command, and its descendants, load the heap profiler's library.
#pragma once

#include "src/base/error.h"
#include "src/profiling/runtimes/runtime.h"

// Starts as all zeros.
struct preload {
  char *variables[6];  // Additions to the environment, which end with null.
  // Null unless the program has an allocator linked in that the library cannot notice by itself.
  const struct own_allocator *own_allocator;
  char socket_name[32];
  pid_t keeper;  // For the static build: the process through which programs reach the library.
};

// Fails if the program cannot load the library. The struct needs a deinit whether or not this
// succeeds.
bool preload_init(struct preload *preload, const char *program, struct error *error);
// The first sets only `own_allocator`. The second tells of that after a refusal, and returns false.
void preload_look_at_process(struct preload *preload, pid_t pid);
bool preload_add_allocator_to(const struct preload *preload, struct error *error);
// `has_descendants` says whether processes of the command still run.
void preload_deinit(struct preload *preload, bool has_descendants);
