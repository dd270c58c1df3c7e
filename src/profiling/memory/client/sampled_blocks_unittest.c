#include "src/profiling/memory/client/sampled_blocks.h"

#include "test/unit/unit.h"

TEST(it_agrees_with_an_array) {
  enum { ADDRESSES = 5000 };
  static uint64_t model[ADDRESSES];
  struct sampled_blocks blocks = {.count = 0};
  uint64_t seed = 1;
  for (uint64_t sequence = 1; sequence < 100000; sequence++) {
    uint32_t index = random_below(&seed, ADDRESSES);
    uintptr_t address = 0x10000 + index * 8;  // Pairs share a count of the filter.
    assert_true(!model[index] || sampled_blocks_may_have(&blocks, address));
    assert_int_equal(sampled_blocks_remove(&blocks, address), model[index]);
    model[index] = random_below(&seed, 2) * sequence;
    if (model[index])
      assert_true(sampled_blocks_add(&blocks, (struct sampled_block){address, sequence}));
    assert_int_equal(sampled_blocks_may_have(&blocks, address), model[index] || model[index ^ 1]);
  }
  sampled_blocks_clear(&blocks);
  for (uintptr_t i = 0; i < ADDRESSES; i++)
    assert_int_equal(sampled_blocks_remove(&blocks, 0x10000 + i * 8), 0);
}
