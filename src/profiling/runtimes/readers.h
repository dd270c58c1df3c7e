// Gives an unwinder the runtimes of list.h.
#pragma once

#include "src/profiling/unwind/unwinder.h"

// False when out of memory.
bool runtime_readers_add_all(struct unwinder *unwinder);
