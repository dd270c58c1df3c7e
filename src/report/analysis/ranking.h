// Chooses and orders the rows of a table of functions, for one profile or for the changes between
// two.
#pragma once

#include "src/report/analysis/diff_verdict.h"

#define LEAST_PERCENT 0.05  // Less would read 0.0%.

struct ranking {
  uint32_t root;  // These three are as for call_tree_sum.
  enum sum_kind kind;
  uint32_t subject;
  bool by_total;
  size_t max_rows;        // Zero for all, also those of the trunk and with no weight.
  const bool *is_wanted;  // By function. If not null, no others are listed.
};

struct function_change {
  uint32_t function;
  struct weights weights;
  struct diff_change change;
};

// The caller frees each array, which is null when out of memory.
struct function_sum *rank_functions(const struct call_tree *tree, struct ranking ranking,
                                    size_t *count);
struct function_change *rank_changes(const struct call_tree *tree, const struct diff_basis *basis,
                                     struct ranking ranking, size_t *count);

// Marks by id the functions that say little: those that only lead to all the others or start
// threads, and those whose totals the folding of a runtime has cut.
bool *ranking_find_trunk(const struct call_tree *tree, struct ranking ranking);

// The heaviest first, or with two profiles the one whose weight changed most.
void ranking_sort(struct function_sum *sums, size_t count, bool by_total);
