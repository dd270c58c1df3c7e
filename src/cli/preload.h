// Has a command, and its descendants, load the heap profiler's library.
#pragma once

#include "src/base/error.h"

// Additions to an environment, which end with null. All zeros is none.
struct preload {
  char *variables[5];
  char socket_name[32];
};

// Fails if the program cannot load the library. It needs a deinit whether or not this succeeds.
bool preload_init(struct preload *preload, const char *program, struct error *error);
void preload_deinit(struct preload *preload);
