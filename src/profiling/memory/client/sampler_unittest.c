#include "src/profiling/memory/client/sampler.h"

#include "src/profiling/memory/usage.h"
#include "test/unit/unit.h"

// The sizes take turns, as in a loop, which a sampler with a fixed stride would get wrong.
TEST(estimates_are_unbiased_for_every_size) {
  static const uint64_t sizes[] = {8, 120, 1000, 2968, 4095, 4096, 100000};
  enum { ROUNDS = 500000, INTERVAL = 4096 };
  uint64_t chosen[COUNT_OF(sizes)] = {0};
  struct sampler sampler;
  sampler_init(&sampler, INTERVAL, 1);
  for (int round = 0; round < ROUNDS; round++) {
    for (size_t i = 0; i < COUNT_OF(sizes); i++) chosen[i] += sampler_chooses(&sampler, sizes[i]);
  }
  for (size_t i = 0; i < COUNT_OF(sizes); i++) {
    uint64_t per_mille =
        1000 * chosen[i] * heap_usage_weigh(sizes[i], INTERVAL) / (sizes[i] * ROUNDS);
    uint64_t margin = sizes[i] < 100 ? 100 : sizes[i] < 1000 ? 30 : sizes[i] < INTERVAL ? 10 : 0;
    assert_in_range(per_mille, 1000 - margin, 1000 + margin);
  }
}

TEST(an_interval_of_one_chooses_everything) {
  struct sampler sampler;
  sampler_init(&sampler, 1, 2);
  for (size_t size = 0; size < 100; size++) {
    assert_true(sampler_chooses(&sampler, size));
    assert_int_equal(heap_usage_weigh(size, 1), size);
  }
}
