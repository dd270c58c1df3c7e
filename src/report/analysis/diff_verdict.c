#include "src/report/analysis/diff_verdict.h"

#include <math.h>

static double excess_of(struct weights weights, double scale) {
  return (double)weights.of[SIDE_NEW] - scale * (double)weights.of[SIDE_OLD];
}

static double sample_weight_of(const struct diff_basis *basis, enum side side) {
  return (1 + basis->repeats[side]) * (double)basis->whole.of[side] /
         (double)MAX(basis->samples[side], 1);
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
  return (DIFF_LEAST_DEVIATIONS + (share > 0 ? MAX(log10(DIFF_LIGHT_SHARE / share), 0) : 0)) *
         sqrt(variance);
}

// What one side has more of unread frames may be that of any function, but for one in every stack.
static double unread_difference(const struct diff_basis *basis, struct weights weights,
                                double scale) {
  if (!memcmp(&weights, &basis->whole, sizeof weights)) return 0;
  return fabs(basis->unread[SIDE_NEW] * (double)basis->whole.of[SIDE_NEW] -
              scale * basis->unread[SIDE_OLD] * (double)basis->whole.of[SIDE_OLD]);
}

static bool departs_from(const struct diff_basis *basis, struct weights weights, double scale,
                         double scale_variance) {
  double new_whole = (double)basis->whole.of[SIDE_NEW],
         old_whole = (double)basis->whole.of[SIDE_OLD];
  double excess = excess_of(weights, scale);
  double paid_once = MIN(DIFF_START_UP_SHARE * MIN(new_whole, old_whole),
                         (double)MIN(weights.of[SIDE_NEW], weights.of[SIDE_OLD]));
  double lag = excess * (1 - scale) > 0 ? paid_once * (1 - scale) : 0;
  return fabs(excess) - unread_difference(basis, weights, scale) >
         MAX(hypot(noise_of(basis, weights, scale, scale_variance), lag),
             DIFF_LEAST_CHANGE * MAX(new_whole, scale * old_whole));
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

bool diff_has_amount_changed(const struct diff_basis *basis, struct weights weights) {
  return departs_from(basis, weights, 1, 0);
}

struct diff_change diff_judge(const struct diff_basis *basis, struct weights weights) {
  bool has_amount_changed = diff_has_amount_changed(basis, weights);
  // A cost that is paid once, such as start-up, is the same in a longer recording.
  if (basis->is_by_share && !has_amount_changed)
    return change_of(DIFF_NOISE, weights, basis->scale);
  if (departs_from(basis, weights, basis->scale, basis->scale_variance))
    return change_of(DIFF_CHANGED, weights, basis->scale);
  if (has_amount_changed && basis->is_ambiguous && !basis->is_by_share)
    return change_of(DIFF_CHANGED, weights, 1);
  return change_of(has_amount_changed ? DIFF_IN_STEP : DIFF_NOISE, weights, basis->scale);
}

double diff_shown_change(const struct diff_basis *basis, struct weights weights) {
  if (!basis->is_by_share) return excess_of(weights, 1);
  return 100 * excess_of(weights, basis->scale) / basis->scale /
         (double)MAX(basis->whole.of[SIDE_OLD], 1);
}
