// All the runtimes whose frames we read, behind the interface of unwind/runtimes.h.
#pragma once

#include "src/profiling/unwind/unwinder.h"

// Null when out of memory.
struct runtimes *runtimes_create(struct unwinder *unwinder);
