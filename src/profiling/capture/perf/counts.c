#include "src/profiling/capture/perf/counts.h"

void cpu_counts_start_again(struct cpu_counts *counts) {
  memset(counts->values, 0, sizeof counts->values);
  counts->enabled_ns = counts->running_ns = 0;
}

// `values` are the previous ones, in the order of the group.
static void add_increase(struct cpu_counts *counts, uint64_t members,
                         const struct group_reading *group, uint64_t *values,
                         double running_share) {
  for (size_t i = 0; members && i < group->count; i++, members &= members - 1) {
    uint64_t value = group->words[i * group->stride];
    counts->totals[__builtin_ctzll(members)] +=
        counts_scale_up(value - MIN(values[i], value), running_share);
    values[i] = value;
  }
}

void cpu_counts_add_reading(struct cpu_counts *counts, uint64_t members,
                            const struct group_reading *group) {
  uint64_t enabled_ns = group->enabled_ns - counts->enabled_ns,
           running_ns = group->running_ns - counts->running_ns;
  if (enabled_ns && !running_ns) return;  // The next reading stands for this time too.
  add_increase(counts, members, group, counts->values,
               running_ns < enabled_ns ? (double)running_ns / (double)enabled_ns : 1);
  counts->enabled_ns = group->enabled_ns;
  counts->running_ns = group->running_ns;
}

void cpu_counts_add_thread_reading(struct cpu_counts *counts, uint64_t members,
                                   const struct group_reading *group, pid_t tid,
                                   double running_share) {
  uint64_t *values = hash_map_get(&counts->thread_values, tid)
                         ?: calloc(__builtin_popcountll(members), sizeof *values);
  if (values && hash_map_put(&counts->thread_values, tid, values)) {
    add_increase(counts, members, group, values, running_share);
  } else {
    free(values);
  }
}
