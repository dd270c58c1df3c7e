// Lists the goroutines that have no thread, in a program that may be stripped.
#pragma once

#include "src/profiling/runtimes/runtime.h"

// The words of Go's layout: where the variables are that start as zeros and hold pointers.
enum { GO_VARIABLES_START, GO_VARIABLES_BYTES };

void go_goroutines_list(struct inspection *inspection);
