#include "src/report/diff_verdict.h"

#include <math.h>
#include <stdio.h>

// A change counts if it is so many standard deviations, and so much of the whole.
#define LEAST_DEVIATIONS 3
#define LEAST_CHANGE 0.005

// A weight is made of samples, whose number varies as Poisson's law says.
static double variance_of(const struct diff_basis *basis, double weight, enum side side) {
  return weight * (double)basis->whole.of[side] / (double)MAX(basis->samples[side], 1) +
         pow(DIFF_DRIFT * weight, 2);
}

static bool departs_from(const struct diff_basis *basis, struct weights weights, double scale,
                         double scale_variance) {
  double new = (double)weights.of[SIDE_NEW], old = (double)weights.of[SIDE_OLD];
  double variance =
      variance_of(basis, new, SIDE_NEW) +
      scale * scale * (variance_of(basis, old, SIDE_OLD) + old * old * scale_variance);
  double whole = MAX((double)basis->whole.of[SIDE_NEW], scale * (double)basis->whole.of[SIDE_OLD]);
  return fabs(new - scale *old) > MAX(LEAST_DEVIATIONS * sqrt(variance), LEAST_CHANGE * whole);
}

static double excess_of(struct weights weights, double scale) {
  return (double)weights.of[SIDE_NEW] - scale * (double)weights.of[SIDE_OLD];
}

// A function's change shows in its callers and in shared callees too, but as a smaller part of
// them.
static struct diff_change change_of(enum diff_verdict verdict, struct weights weights,
                                    double scale) {
  double excess = excess_of(weights, scale);
  double larger = MAX((double)weights.of[SIDE_NEW], scale * (double)weights.of[SIDE_OLD]);
  return (struct diff_change){verdict, excess,
                              fabs(excess) * (verdict ? 1 : sqrt(fabs(excess) / larger))};
}

struct diff_change diff_judge(const struct diff_basis *basis, struct weights weights) {
  bool has_amount_changed = departs_from(basis, weights, 1, 0);
  // A cost that is paid once, such as start-up, is the same in a longer recording.
  if (basis->is_by_share && !has_amount_changed)
    return change_of(DIFF_NOISE, weights, basis->scale);
  if (departs_from(basis, weights, basis->scale, basis->scale_variance))
    return change_of(DIFF_CHANGED, weights, basis->scale);
  if (has_amount_changed && basis->is_ambiguous && !basis->is_by_share)
    return change_of(DIFF_CHANGED, weights, 1);
  return change_of(has_amount_changed ? DIFF_IN_STEP : DIFF_NOISE, weights, basis->scale);
}

int diff_compare(struct diff_change left, struct diff_change right) {
  return COMPARE(left.verdict, right.verdict) ?: COMPARE(right.rank, left.rank);
}

double diff_shown_change(const struct diff_basis *basis, struct weights weights) {
  if (!basis->is_by_share) return excess_of(weights, 1);
  return 100 * excess_of(weights, basis->scale) / basis->scale /
         (double)MAX(basis->whole.of[SIDE_OLD], 1);
}

const char *diff_verdict_mark(enum diff_verdict verdict) {
  return verdict == DIFF_NOISE     ? "~ noise"
         : verdict == DIFF_IN_STEP ? "~ in step with the rest"
                                   : "";
}

struct diff_headline diff_headline(const struct diff_basis *basis) {
  double times = (double)basis->whole.of[SIDE_NEW] / (double)MAX(basis->whole.of[SIDE_OLD], 1);
  char total[64], rule[128] = "Functions are compared by their amounts.";
  if (!basis->whole.of[SIDE_OLD]) {
    snprintf(total, sizeof total, "Old has nothing");
  } else if (fabs(times - 1) > DIFF_EQUAL_LENGTH) {
    snprintf(total, sizeof total, "New has %.2f times as much as old", times);
  } else {
    snprintf(total, sizeof total, "New has %+.1f%%%s", 100 * (times - 1),
             departs_from(basis, basis->whole, 1, 0) ? "" : ", which is within the noise");
  }
  if (basis->scale != 1)
    snprintf(rule, sizeof rule,
             "Functions are compared by their %s, against those that have %.2f times as much.",
             basis->is_by_share ? "share" : "amounts", basis->scale);
  struct diff_headline headline;
  snprintf(headline.text, sizeof headline.text, "%s. %s%s", total, rule,
           basis->is_ambiguous ? "\nEither some became slower or the others faster; to tell which, "
                                 "record the same amount of work twice."
                               : "");
  return headline;
}
