// What has changed between two sides that may have several runs each: the whole, each function by
// itself, and what a gate watches.
#pragma once

#include "src/report/analysis/diff_verdict.h"
#include "src/report/analysis/run_statistics.h"
#include "src/report/analysis/tree_names.h"

struct compared_function {
  uint32_t function;
  struct run_estimate self, total;
  // Of its own weight. With one run on a side, it is judged against the code that did not change.
  double growth;
  bool has_changed;  // Beyond the noise.
};

struct comparison {
  // The caller sets these, and zeroes the rest:
  bool has_gate;
  struct gate gate;            // Its limit.
  const char *gate_function;   // Null for the whole.
  double factors[SIDE_COUNT];  // If not zero, all of a side is one run, and is multiplied by this.

  struct call_tree tree;
  size_t runs[SIDE_COUNT];
  struct diff_basis basis;
  struct run_estimate whole;
  VECTOR(struct compared_function)
  functions;  // Those that have changed first, and the largest growth first.
};

// Takes a view with no groups for each side, and profiles that have `run_totals`.
bool comparison_find(struct comparison *comparison, const struct profile *profiles,
                     const struct view *views, struct error *error);
void comparison_deinit(struct comparison *comparison);

static inline bool comparison_has_spread(const struct comparison *comparison) {
  return comparison->runs[SIDE_NEW] > 1 && comparison->runs[SIDE_OLD] > 1;
}
