// Makes a program of ours independent of `ulimit -s`. That limit stays as it is, since it may be a
// hard one, and since a command that we run must inherit it.
#pragma once

#include "src/base/macros.h"

// Linux's usual limit. Only the pages that are used take memory.
#define LARGE_STACK_BYTES (8 * MIB)

// For `main`: calls `run` on this thread with a stack of at least that size. The result of `run` is
// returned, or on a new stack is passed to exit().
int large_stack_run(int (*run)(int argc, char **argv), int argc, char **argv);
