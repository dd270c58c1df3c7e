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
