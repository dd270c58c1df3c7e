// Tells a change between two sets of runs from their noise, by Yuen's test. That is Welch's on the
// runs without the highest fifth, so that one run that met a busy machine spoils nothing. The
// lowest stay, since such noise only adds.
#pragma once

#include "src/report/analysis/call_tree.h"

// The one-sided quantiles of the normal distribution.
#define SURE_AT_95 1.645
#define SURE_AT_99 2.326
// With one run a side, runs are taken to differ by this much.
#define ASSUMED_SPREAD 0.1
enum { USUAL_RUNS = 5 };

struct run_values {
  double *items;  // One for each run. They get sorted.
  size_t count;
  double least_variance;  // That of the sampling, which a few runs may lack by chance.
};

struct run_estimate {
  double of[SIDE_COUNT];  // The amount of a typical run.
  double error;           // The standard error of their difference.
  double freedom;         // Its degrees of freedom.
};

struct run_estimate run_estimate_of(struct run_values sides[SIDE_COUNT]);

static inline double run_estimate_change(const struct run_estimate *estimate) {
  return estimate->of[SIDE_NEW] - estimate->of[SIDE_OLD];
}

// How far the true change may lie from that on either side, at one of the quantiles above.
double run_estimate_margin(const struct run_estimate *estimate, double sureness);

// The values are the exit statuses.
enum gate_verdict { GATE_PASSED = 0, GATE_FAILED = 3, GATE_UNCLEAR = 4 };

struct gate {
  double limit;  // A part of the old amount.
  struct run_estimate estimate;
  enum gate_verdict verdict;
  uint64_t needed_runs;  // For each side, if it is unclear.
};

// Takes the first two fields, and the runs of the side that has fewer.
void gate_judge(struct gate *gate, size_t runs);
