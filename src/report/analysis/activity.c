#include "src/report/analysis/activity.h"

#include "src/base/clock.h"

// One, two or five times a power of ten, which is a multiple of the timeline's own.
static uint64_t choose_length(uint64_t interval_ns, uint64_t duration_ns, size_t max_rows) {
  static const int digits[] = {1, 2, 5};
  for (uint64_t power = NS_PER_MS;; power *= 10) {
    for (size_t i = 0; i < COUNT_OF(digits); i++) {
      uint64_t length_ns = digits[i] * power;
      if (length_ns % interval_ns == 0 && duration_ns / length_ns < max_rows) return length_ns;
    }
  }
}

// A row is at most five intervals long.
uint32_t activity_intervals(size_t max_rows) {
  return MIN(UINT64_C(5) * (max_rows ?: MAX_INTERVALS), MAX_INTERVALS);
}

// Every wait ends in the same few functions, so it counts for the caller that led there.
static uint32_t function_of(const struct call_tree *tree, uint32_t leaf, bool is_waiting) {
  const struct call_node *nodes = tree->nodes.items;
  uint32_t id = leaf;
  while (is_waiting && id && tree->functions.items[nodes[id].function].owner == OWNER_SYSTEM)
    id = nodes[id].parent;
  return nodes[id ?: leaf].function;
}

bool activity_find(struct activity *activity, const struct call_tree *tree,
                   const struct profile *profile, const struct view *view, size_t max_rows) {
  const struct timeline *timeline = &profile->timeline;
  if (!timeline->cells.count) return true;
  uint64_t last_ns = 0;
  VECTOR_EACH (cell, &timeline->cells)
    last_ns = MAX(last_ns, cell->interval * timeline->interval_ns);
  activity->row_length_ns =
      choose_length(timeline->interval_ns, last_ns, max_rows ?: MAX_INTERVALS);
  size_t count = last_ns / activity->row_length_ns + 1;
  if (!VECTOR_RESERVE(&activity->rows, count)) return false;
  activity->rows.count = count;
  struct hash_map weights = {0};  // Plus one, by row and function.
  bool has_memory = true;
  VECTOR_EACH (cell, &timeline->cells) {
    if (!tree->leaves.items[cell->total]) continue;
    uint32_t function = function_of(tree, tree->leaves.items[cell->total],
                                    profile->totals.items[cell->total - 1].key.is_waiting);
    uint64_t index = cell->interval * timeline->interval_ns / activity->row_length_ns,
             key = index << 32 | function,
             weight = view->counts_samples ? cell->samples : cell->weight;
    uint64_t sum = ((uintptr_t)hash_map_get(&weights, key) ?: 1) + weight;
    has_memory &=
        hash_map_put(&weights, key, (void *)(uintptr_t)sum);  // NOLINT(performance-no-int-to-ptr)
    struct activity_row *row = &activity->rows.items[index];
    row->weight += weight;
    if (sum - 1 > row->top_weight) *row = (struct activity_row){row->weight, sum - 1, function};
  }
  hash_map_deinit(&weights);
  return has_memory;
}
