#include "src/profiling/capture/perf/counts.h"

#include "test/unit/unit.h"

static void add(struct cpu_counts *counts, uint64_t enabled_ns, uint64_t running_ns,
                uint64_t value) {
  cpu_counts_add_reading(
      counts, 0x5,
      &(struct group_reading){2, enabled_ns, running_ns, (uint64_t[]){value, 2 * value}, 1});
}

TEST(each_stretch_is_scaled_by_its_own_share_of_running) {
  struct cpu_counts counts = {0};
  add(&counts, 100, 100, 10);
  add(&counts, 200, 100, 10);
  assert_int_equal(counts.totals[0], 10);
  add(&counts, 300, 150, 15);
  assert_memory_equal(counts.totals, ((uint64_t[]){30, 0, 60}), 3 * sizeof(uint64_t));
  cpu_counts_start_again(&counts);
  add(&counts, 10, 10, 1);
  assert_int_equal(counts.totals[0], 31);
}
