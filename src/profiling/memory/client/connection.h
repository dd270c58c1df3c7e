// Introduces this process to the daemon. System calls are made directly, here and in the rest of
// the library: libc's wrappers would let a thread be cancelled inside malloc.
#pragma once

#include "src/profiling/memory/protocol.h"

// Reads the environment, which the program may change before it forks. The arguments are for the
// control page.
void connection_configure(enum heap_first_malloc first_malloc, enum heap_obstacle obstacle);

// Returns a new control page, or null. If a daemon listens, this waits a moment for its answer, so
// that a session sees the first allocation. A daemon that starts later finds the page in /proc.
struct heap_control *connection_open(void);

// Tells the daemon why this process is not profiled. Unless `program` is empty, the obstacle is
// that of the program, which this process is about to start.
void connection_report_obstacle(enum heap_obstacle reason, const char *program);
