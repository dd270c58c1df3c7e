// The output of `tperf stacks`, for people and as JSON. docs/reference/cli.md describes both.
#pragma once

#include <stdio.h>

#include "src/report/model/view.h"
#include "src/report/threads/thread_waits.h"

// The profile has one sample of each thread. A wait that its thread's stack does not confirm is
// reset. False when out of memory.
bool thread_dump_print(const struct profile *profile, const struct view *view, thread_waits *waits,
                       bool is_json, FILE *out);
