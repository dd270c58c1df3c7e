// Lists the JVM's threads with their names, and the owners of the locks that they wait for.
#pragma once

#include "src/profiling/runtimes/runtime.h"

enum { FIRST_VARIABLE_WORD = 3 };  // In HotSpot's layout, of vm_layout_variables.

void hotspot_threads_list(struct inspection *inspection);
