#include "src/report/analysis/call_tree.h"

#include "test/unit/profiles.h"

static uint64_t total_of(const struct call_tree *tree, enum sum_kind kind, const char *subject,
                         const char *name) {
  size_t count;
  AUTO_FREE struct function_sum *sums =
      call_tree_sum(tree, 0, kind, interner_find(&tree->names, subject, 1), &count);
  for (size_t i = 0; i < count; i++) {
    if (!strcmp(call_tree_name(tree, sums[i].function), name)) return sums[i].total.of[SIDE_NEW];
  }
  return 0;
}

TEST(a_stack_counts_once_however_it_recurses) {
  struct profile profile = {0};
  AUTO_CALL_TREE struct call_tree tree = {0};
  add_stack(&profile, "mababc", 1);
  add_stack(&profile, "mb", 10);
  add_stack(&profile, "mac", 100);
  assert_true(call_tree_add(&tree, &profile, &(struct view){0}, SIDE_NEW) &&
              call_tree_finish(&tree));
  assert_int_equal(total_of(&tree, SUM_FUNCTIONS, "m", "a"), 101);
  assert_int_equal(total_of(&tree, SUM_CALLERS, "b", "a"), 1);
  assert_int_equal(total_of(&tree, SUM_CALLERS, "b", "m"), 10);
  assert_int_equal(total_of(&tree, SUM_CALLEES, "a", "c"), 100);
  profile_deinit(&profile);
}

TEST(a_sum_stays_below_its_root) {
  struct profile profile = {0};
  AUTO_CALL_TREE struct call_tree tree = {0};
  add_stack(&profile, "mabc", 100);
  add_stack(&profile, "xy", 1);
  assert_true(call_tree_add(&tree, &profile, &(struct view){0}, SIDE_NEW) &&
              call_tree_finish(&tree));
  for (uint32_t root = 1; root <= 4; root++) {
    size_t count;
    free(call_tree_sum(&tree, root, SUM_FUNCTIONS, 0, &count));
    assert_int_equal(count, 4 - root);
  }
  profile_deinit(&profile);
}

// Most stacks share a trunk, and the others come at any point and have up to 4% of the weight.
static void add_random_stacks(struct profile *profile, uint64_t *seed) {
  for (int i = 0; i < 200; i++) {
    char names[8] = "mab";
    bool is_stray = !random_below(seed, 10);
    size_t depth = is_stray ? random_below(seed, 3) : 3;
    for (size_t end = depth + 1 + random_below(seed, 4); depth < end; depth++)
      names[depth] = (char)('a' + random_below(seed, 5));
    names[depth] = 0;
    add_stack(profile, names, 1 + random_below(seed, is_stray ? 30 : 100));
  }
}

TEST(a_tree_of_only_sums_has_the_sums_and_the_trunk_of_a_whole_one) {
  uint64_t seed = 1;
  for (int round = 0; round < 200; round++) {
    struct profile profile = {0};
    AUTO_CALL_TREE struct call_tree whole = {0}, small = {0};
    add_random_stacks(&profile, &seed);
    assert_true(
        call_tree_add(&whole, &profile, &(struct view){0}, SIDE_NEW) &&
        call_tree_add(&small, &profile, &(struct view){.wants_only_sums = true}, SIDE_NEW) &&
        call_tree_finish(&whole) && call_tree_finish(&small));
    assert_present(whole.nodes.items);
    assert_present(small.nodes.items);
    size_t count, small_count;
    AUTO_FREE struct function_sum *sums = call_tree_sum(&whole, 0, SUM_FUNCTIONS, 0, &count);
    AUTO_FREE struct function_sum *small_sums =
        call_tree_sum(&small, 0, SUM_FUNCTIONS, 0, &small_count);
    assert_int_equal(count, small_count);
    for (size_t i = 0; i < count; i++) {
      assert_int_equal(sums[i].function, small_sums[i].function);
      assert_int_equal(sums[i].self.of[SIDE_NEW], small_sums[i].self.of[SIDE_NEW]);
      assert_int_equal(sums[i].total.of[SIDE_NEW], small_sums[i].total.of[SIDE_NEW]);
    }
    const struct call_node *end = &whole.nodes.items[call_tree_trunk_end(&whole, 0)];
    const struct call_node *small_end = &small.nodes.items[call_tree_trunk_end(&small, 0)];
    assert_int_equal(end->function, small_end->function);
    assert_int_equal(end->total.of[SIDE_NEW], small_end->total.of[SIDE_NEW]);
    assert_true(small.nodes.count < whole.nodes.count / 2);
    profile_deinit(&profile);
  }
}
