#include "src/profiling/memory/usage.h"

#include "test/unit/unit.h"

TEST(totals_and_the_peak_agree_with_a_naive_model_whatever_the_order_of_frees) {
  enum { SITES = 7, BLOCKS = 3000 };
  static struct {
    uint32_t site;
    uint64_t bytes;
  } blocks[BLOCKS];
  uint64_t live[SITES] = {0}, at_peak[SITES] = {0}, sum = 0, peak = 0, seed = 3;
  struct heap_usage usage = {0};
  for (uint32_t sequence = 1; sequence < BLOCKS; sequence++) {
    uint32_t site = sequence <= SITES ? sequence - 1 : random_below(&seed, SITES);
    blocks[sequence].site = site;
    blocks[sequence].bytes = 1 + random_below(&seed, sequence < BLOCKS / 2 ? 1000 : 10);
    assert_non_null(heap_usage_allocate(&usage, (uint32_t[]){1, 2 + site}, 2, sequence,
                                        blocks[sequence].bytes, 0));
    live[site] += blocks[sequence].bytes;
    sum += blocks[sequence].bytes;
    if (sum > peak) memcpy(at_peak, live, sizeof live);
    peak = MAX(peak, sum);
    uint32_t freed = random_below(&seed, sequence + 1);  // It may have been freed already.
    heap_usage_free(&usage, freed, false);
    live[blocks[freed].site] -= blocks[freed].bytes;
    sum -= blocks[freed].bytes;
    blocks[freed].bytes = 0;
  }
  assert_int_equal(usage.sites.count, SITES);
  assert_true(sum < peak);
  for (size_t i = 0; i < usage.sites.count; i++) {
    const struct heap_site *site = &usage.sites.items[i];
    assert_int_equal(site->allocated.bytes - site->freed.bytes, live[i]);
    assert_int_equal(heap_usage_at_peak(&usage, site).bytes, at_peak[i]);
  }
  heap_usage_deinit(&usage);
}
