// Lists the threads that the module threading knows, with their names, and the one that has the
// GIL.
#pragma once

#include "src/profiling/runtimes/inspection.h"

void python_threads_list(struct inspection *inspection);
