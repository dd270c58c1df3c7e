// Asks the helper for an inspection, and finds the stacks of the tasks that it lists.
#pragma once

#include "src/profiling/unwind/batch.h"

// The result starts with this. Then comes each thread_record, or for each kind of task a
// task_result and the result of its stack.
struct inspection_result {
  uint64_t hint;
  uint64_t cost_ns;
  uint64_t count;
};

struct task_result {
  uint32_t count;
  uint32_t is_runnable;
};

// False when out of memory.
bool inspection_job_run(const struct inspection_job *job, struct unwinder *unwinder,
                        struct buffer *results);
