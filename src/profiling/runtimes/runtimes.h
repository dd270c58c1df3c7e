// All the runtimes whose frames we read, behind the interface of unwind/runtimes.h.
#pragma once

#include "src/profiling/unwind/unwinder.h"

// They have V8 write a JIT map, and give each interpreted function a piece of code of its own.
#define NODE_NAMING_FLAGS "--perf-basic-prof --interpreted-frames-native-stack"

// Null when out of memory.
struct runtimes *runtimes_create(struct unwinder *unwinder);
