// A CPU's running total of each event, kept from the kernel's readings. When more hardware events
// are in use than the PMU has counters, the kernel multiplexes them, and the totals are scaled
// up to the whole time. All zeros is a fresh one.
#pragma once

#include "src/profiling/capture/perf/records.h"

struct cpu_counts {
  uint64_t totals[MAX_EVENTS];
  // Of the last reading:
  uint64_t values[MAX_EVENTS];
  uint64_t enabled_ns;
  uint64_t running_ns;
  // With inherited followers, those values by thread. The owner frees them.
  struct hash_map thread_values;
};

// For events that were opened anew, and so count from zero.
void cpu_counts_start_again(struct cpu_counts *counts);

// In these two, `members` has a bit for each event that is in the group.
void cpu_counts_add_reading(struct cpu_counts *counts, uint64_t members,
                            const struct group_reading *group);
// An inherited event reads only its own thread's counts. Its times say nothing about multiplexing,
// so the caller gives the share of the time in which it runs.
void cpu_counts_add_thread_reading(struct cpu_counts *counts, uint64_t members,
                                   const struct group_reading *group, pid_t tid,
                                   double running_share);

static inline uint64_t counts_scale_up(uint64_t count, double running_share) {
  const double least_share = 1e-6;
  return running_share >= 1
             ? count
             : (uint64_t)MIN((double)count / MAX(running_share, least_share), 0x1p63);
}
