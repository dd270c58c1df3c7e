#include "src/report/analysis/diff_verdict.h"

#include <math.h>
#include <stdio.h>

// A change counts if it is so many standard deviations, and so much of the whole.
#define LEAST_DEVIATIONS 3
#define LEAST_CHANGE 0.005

// Functions below this share are many, so some are far out by chance. Each tenth asks for one more
// deviation.
#define LIGHT_SHARE 0.1
// So much of the shorter recording may be paid once, as start-up is, and not grow with the work.
#define START_UP_SHARE 0.05

static double excess_of(struct weights weights, double scale) {
  return (double)weights.of[SIDE_NEW] - scale * (double)weights.of[SIDE_OLD];
}

static double sample_weight_of(const struct diff_basis *basis, enum side side) {
  return (double)basis->whole.of[side] / (double)MAX(basis->samples[side], 1);
}

// The number of samples varies as Poisson's law says. Both sides together estimate its mean, since
// one may have none by chance.
static double noise_of(const struct diff_basis *basis, struct weights weights, double scale,
                       double scale_variance) {
  double new = (double)weights.of[SIDE_NEW], old = (double)weights.of[SIDE_OLD];
  double variance =
      scale * (new *sample_weight_of(basis, SIDE_OLD) + old *sample_weight_of(basis, SIDE_NEW)) +
      pow(DIFF_DRIFT * new, 2) + pow(scale * old, 2) * (pow(DIFF_DRIFT, 2) + scale_variance);
  double share = MAX(new / (double)MAX(basis->whole.of[SIDE_NEW], 1),
                     old / (double)MAX(basis->whole.of[SIDE_OLD], 1));
  return (LEAST_DEVIATIONS + (share > 0 ? MAX(log10(LIGHT_SHARE / share), 0) : 0)) * sqrt(variance);
}

static bool departs_from(const struct diff_basis *basis, struct weights weights, double scale,
                         double scale_variance) {
  double new_whole = (double)basis->whole.of[SIDE_NEW],
         old_whole = (double)basis->whole.of[SIDE_OLD];
  double excess = excess_of(weights, scale);
  double paid_once = MIN(START_UP_SHARE * MIN(new_whole, old_whole),
                         (double)MIN(weights.of[SIDE_NEW], weights.of[SIDE_OLD]));
  double lag = excess * (1 - scale) > 0 ? paid_once * (1 - scale) : 0;
  return fabs(excess) > MAX(hypot(noise_of(basis, weights, scale, scale_variance), lag),
                            LEAST_CHANGE * MAX(new_whole, scale * old_whole));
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
