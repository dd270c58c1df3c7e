// Lists asyncio's tasks that are not running, each as a chain of its coroutines. From 3.11.
#pragma once

#include "src/profiling/runtimes/inspection.h"

void python_tasks_list(struct inspection *inspection);
