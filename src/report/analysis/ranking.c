#include "src/report/analysis/ranking.h"

enum { MAX_NOISE_ROWS = 3 };

// The function at which the trunk branches is worth its row.
bool *ranking_find_trunk(const struct call_tree *tree, struct ranking ranking) {
  bool *is_trunk = calloc(tree->names.ids.highest + (size_t)1, sizeof *is_trunk);
  if (!is_trunk || !ranking.max_rows || ranking.kind != SUM_FUNCTIONS) return is_trunk;
  for (uint32_t id = 1; id <= tree->names.ids.highest; id++)
    is_trunk[id] =
        tree->functions.items[id].is_start_up || tree->functions.items[id].is_partly_folded;
  for (uint32_t id = call_tree_trunk_end(tree, ranking.root); id != ranking.root;) {
    id = tree->nodes.items[id].parent;
    is_trunk[call_tree_base(tree, tree->nodes.items[id].function)] = true;
  }
  return is_trunk;
}

// With one profile, the change from nothing is the weight itself.
static uint64_t change_of(struct weights weights) {
  return MAX(weights.of[SIDE_NEW], weights.of[SIDE_OLD]) -
         MIN(weights.of[SIDE_NEW], weights.of[SIDE_OLD]);
}

static int compare_by_total(const void *left, const void *right) {
  const struct function_sum *a = left, *b = right;
  return COMPARE(change_of(b->total), change_of(a->total)) ?: COMPARE(a->function, b->function);
}

static int compare_by_self(const void *left, const void *right) {
  const struct function_sum *a = left, *b = right;
  return COMPARE(change_of(b->self), change_of(a->self)) ?: compare_by_total(left, right);
}

void ranking_sort(struct function_sum *sums, size_t count, bool by_total) {
  qsort(sums, count, sizeof *sums, by_total ? compare_by_total : compare_by_self);
}

static bool is_light(const struct call_tree *tree, struct ranking ranking, struct weights weights) {
  return ranking.max_rows && call_tree_larger_percent(tree, weights) < LEAST_PERCENT;
}

struct function_sum *rank_functions(const struct call_tree *tree, struct ranking ranking,
                                    size_t *count) {
  size_t all;
  AUTO_FREE bool *is_trunk = ranking_find_trunk(tree, ranking);
  struct function_sum *sums =
      is_trunk ? call_tree_sum(tree, ranking.root, ranking.kind, ranking.subject, &all) : NULL;
  *count = 0;
  if (!sums) return NULL;
  for (struct function_sum *sum = sums; sum < sums + all; sum++) {
    bool is_left_out = ranking.is_wanted
                           ? !ranking.is_wanted[sum->function]
                           : is_trunk[sum->function] && call_tree_larger_percent(tree, sum->self) <
                                                            (ranking.by_total ? 1 : LEAST_PERCENT);
    if (!is_left_out &&
        !is_light(tree, ranking, ranking.by_total || ranking.is_wanted ? sum->total : sum->self))
      sums[(*count)++] = *sum;
  }
  ranking_sort(sums, *count, ranking.by_total);
  *count = MIN(*count, ranking.max_rows ?: all);
  return sums;
}

static int compare_changes(const void *left, const void *right) {
  const struct function_change *a = left, *b = right;
  return COMPARE(a->change.verdict, b->change.verdict) ?: COMPARE(b->change.rank, a->change.rank) ?: COMPARE(a->function, b->function);
}

struct function_change *rank_changes(const struct call_tree *tree, const struct diff_basis *basis,
                                     struct ranking ranking, size_t *count) {
  size_t all, kept = 0, changed = 0;
  AUTO_FREE struct function_sum *sums = call_tree_sum(tree, ranking.root, SUM_FUNCTIONS, 0, &all);
  AUTO_FREE bool *is_trunk = ranking_find_trunk(tree, ranking);
  struct function_change *rows = sums && is_trunk ? calloc(all + 1, sizeof *rows) : NULL;
  for (size_t i = 0; rows && i < all; i++) {
    struct weights weights = ranking.by_total ? sums[i].total : sums[i].self;
    if (is_light(tree, ranking, weights) || (ranking.by_total && is_trunk[sums[i].function]))
      continue;
    rows[kept] = (struct function_change){sums[i].function, weights, diff_judge(basis, weights)};
    changed += rows[kept++].change.verdict == DIFF_CHANGED;
  }
  if (rows) qsort(rows, kept, sizeof *rows, compare_changes);
  *count = MIN(kept, MIN(ranking.max_rows, changed + MAX_NOISE_ROWS) ?: kept);
  return rows;
}
