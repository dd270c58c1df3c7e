#include "src/profiling/memory/callstack_trie.h"

#include "test/unit/unit.h"

// A stack of up to seven frames, each from 1 to 3, is modelled as a number in base 4.
TEST(two_stacks_have_one_id_only_if_they_are_equal) {
  static uint32_t id_of_stack[1 << 14], stack_of_id[1 << 14];
  struct callstack_trie trie = {0};
  uint64_t seed = 4;
  for (int step = 0; step < 60000; step++) {
    if (step % 20000 == 0) {
      callstack_trie_deinit(&trie);
      memset(id_of_stack, 0, sizeof id_of_stack);
      memset(stack_of_id, 0, sizeof stack_of_id);
    }
    uint32_t frames[7], depth = 1 + random_below(&seed, 7), stack = 0;
    for (uint32_t i = 0; i < depth; i++)
      stack = 4 * stack + (frames[i] = 1 + random_below(&seed, 3));
    bool is_new;
    uint32_t id = callstack_trie_add(&trie, frames, depth, &is_new);
    assert_in_range(id, 1, COUNT_OF(stack_of_id) - 1);
    assert_int_equal(id_of_stack[stack], is_new ? 0 : id);
    assert_int_equal(stack_of_id[id], is_new ? 0 : stack);
    id_of_stack[stack] = id;
    stack_of_id[id] = stack;
  }
  callstack_trie_deinit(&trie);
}
