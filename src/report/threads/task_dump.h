// The tasks in the output of `tperf stacks`. Those with one stack are listed once, the most first.
#pragma once

#include <stdio.h>

#include "src/report/model/view.h"

// Each returns false when out of memory. The second prints the items of an array, of all processes.
bool task_dump_print(struct view_walk *walk, int32_t pid, FILE *out);
bool task_dump_print_json(struct view_walk *walk, FILE *out);
