#include "src/report/analysis/run_statistics.h"

#include <math.h>

// A pass rules out twice the limit, but need never rule out less than this much more than it.
#define LEAST_LEEWAY 0.02

static int compare_values(const void *left, const void *right) {
  return COMPARE(*(const double *)left, *(const double *)right);
}

struct summary {
  double mean;
  double variance;  // Of that mean.
  double freedom;
};

static struct summary summarize(struct run_values values) {
  size_t count = values.count, cut = count / 5, kept = count - cut;
  qsort(values.items, count, sizeof *values.items, compare_values);
  double high = values.items[kept - 1], sum = 0, squares = 0;
  for (size_t i = 0; i < kept; i++) sum += values.items[i];
  double clamped_mean = (sum + (double)cut * high) / (double)count;
  for (size_t i = 0; i < count; i++) squares += pow(MIN(values.items[i], high) - clamped_mean, 2);
  double variance = kept > 1 ? squares / (double)(kept * (kept - 1)) : 0;
  return (struct summary){sum / (double)kept, MAX(variance, values.least_variance / (double)count),
                          (double)kept - 1};
}

struct run_estimate run_estimate_of(struct run_values sides[SIDE_COUNT]) {
  enum { MANY = 1000 };
  struct summary summaries[] = {summarize(sides[SIDE_NEW]), summarize(sides[SIDE_OLD])};
  double variance = 0, inverse_freedom = 0;
  for (int side = 0; side < SIDE_COUNT; side++) {
    struct summary own = summaries[side];
    if (!own.freedom) {
      own.variance += pow(ASSUMED_SPREAD * own.mean, 2);
      own.freedom = MANY;
    }
    variance += own.variance;
    inverse_freedom += own.variance * own.variance / own.freedom;
  }
  return (struct run_estimate){{summaries[SIDE_NEW].mean, summaries[SIDE_OLD].mean},
                               sqrt(variance),
                               inverse_freedom > 0 ? variance * variance / inverse_freedom : MANY};
}

// Student's quantile, by Wallace's approximation. It is within 2% from two degrees of freedom on,
// and too large below.
double run_estimate_margin(const struct run_estimate *estimate, double sureness) {
  double freedom = estimate->freedom, normal = sureness * (8 * freedom + 3) / (8 * freedom + 1);
  return estimate->error * sqrt(freedom * expm1(normal * normal / freedom));
}

void gate_judge(struct gate *gate, size_t runs) {
  const struct run_estimate *estimate = &gate->estimate;
  double change = run_estimate_change(estimate), margin = run_estimate_margin(estimate, SURE_AT_95);
  double limit = gate->limit * estimate->of[SIDE_OLD];
  double leeway = MAX(gate->limit, LEAST_LEEWAY) * estimate->of[SIDE_OLD];
  if (change > limit) {
    gate->verdict = change > margin ? GATE_FAILED : GATE_UNCLEAR;
  } else {
    gate->verdict = change + margin <= limit + leeway ? GATE_PASSED : GATE_UNCLEAR;
  }
  if (gate->verdict != GATE_UNCLEAR) return;
  // With a margin of the leeway, any change gets a verdict. A lone run says nothing of the spread.
  double needed = (double)runs * pow(estimate->error * 2 / (leeway > 0 ? leeway : change), 2);
  gate->needed_runs =
      MAX(runs > 1 ? (uint64_t)ceil(MIN(needed, 1e6)) : 0, MAX(runs + (runs + 1) / 2, USUAL_RUNS));
}
