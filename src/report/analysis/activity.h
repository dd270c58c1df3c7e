// A profile's weight over time, in rows of a round length, each with its hottest function.
#pragma once

#include "src/report/analysis/call_tree.h"

struct activity_row {
  uint64_t weight;
  uint64_t top_weight;
  uint32_t top;  // The function with the most weight of its own.
};

struct activity {
  uint64_t row_length_ns;
  VECTOR(struct activity_row) rows;  // The caller frees them.
};

// How many intervals the profile's timeline needs. With zero, there is no limit on the rows.
uint32_t activity_intervals(size_t max_rows);

// The tree is of this profile and view. False when out of memory.
bool activity_find(struct activity *activity, const struct call_tree *tree,
                   const struct profile *profile, const struct view *view, size_t max_rows);
