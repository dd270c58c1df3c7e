// Introduces this process to the daemon. System calls are made directly, here and in the rest of
// the library: libc's wrappers would let a thread be cancelled inside malloc.
#pragma once

#include "src/profiling/memory/protocol.h"

// Reads the environment, which the program may change before it forks.
void connection_configure(enum heap_first_malloc first_malloc, bool misses_calls);

// Returns a new control page, or null. If a daemon listens, this waits a moment for its answer, so
// that a session sees the first allocation. A daemon that starts later finds the page in /proc.
struct heap_control *connection_open(void);

// Tells the daemon why this process is not profiled, or unless its name is empty, a program that it
// starts.
void connection_excuse(enum heap_greeting reason, const char *program);
