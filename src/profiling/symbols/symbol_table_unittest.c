#include "src/profiling/symbols/symbol_table.h"

#include "test/unit/unit.h"

static int by_start_then_name(const void *left, const void *right) {
  const struct symbol *a = left, *b = right;
  return COMPARE(a->start, b->start) ?: COMPARE(a->name, b->name);
}

TEST(sorting_agrees_with_qsort_and_keeps_the_order_of_equals) {
  uint64_t seed = 1;
  for (int round = 0; round < 300; round++) {
    struct symbol sorted[500], expected[COUNT_OF(sorted)];
    uint32_t count = random_below(&seed, COUNT_OF(sorted));
    uint64_t mask = hash_mix(round) >> random_below(&seed, 64) << random_below(&seed, 64);
    for (uint32_t i = 0; i < count; i++)
      sorted[i] = expected[i] = (struct symbol){hash_mix(seed + i) & mask, 1, i};
    qsort(expected, count, sizeof *expected, by_start_then_name);
    assert_true(ranges_sort(sorted, count, sizeof *sorted));
    assert_memory_equal(sorted, expected, count * sizeof *sorted);
  }
}
