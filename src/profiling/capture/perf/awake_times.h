// Follows the kernel's records of switches, to tell how long each thread has run since its last
// wait of its own choice. All zeros is a fresh one.
#pragma once

#include "src/profiling/common/sample.h"
#include "src/profiling/process/process_table.h"

struct awake_times {
  struct hash_map threads;
};

// For a sample that begins a wait. Zero if unknown.
uint64_t awake_times_take_sample(struct awake_times *times, const struct sample *sample);
void awake_times_take_change(struct awake_times *times, const struct task_change *change);

// After a loss of records, and at the end.
void awake_times_forget(struct awake_times *times);
