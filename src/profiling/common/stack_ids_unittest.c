#include "src/profiling/common/stack_ids.h"

#include "test/unit/unit.h"

// The frames are the number's digits in base 4, so some stacks start others or end in a zero.
static uint32_t add(struct stack_ids *ids, uint32_t number, bool *is_new) {
  uint32_t frames[16], depth = 0;
  for (; number > 1; number /= 4) frames[depth++] = number % 4;
  frames[depth++] = number;
  return stack_ids_add(ids, frames, depth, is_new);
}

TEST(distinct_stacks_are_numbered_in_order_and_keep_their_ids) {
  struct stack_ids ids = {0};
  for (int round = 0; round < 4; round++) {
    for (uint32_t number = 1; number <= 20000; number++) {
      bool is_new;
      assert_int_equal(add(&ids, number, &is_new), number);
      assert_int_equal(is_new, round % 2 == 0);
    }
    if (round % 2) stack_ids_deinit(&ids);
  }
}
