#include "src/report/analysis/run_statistics.h"

#include <math.h>

#include "test/unit/unit.h"

enum { TRIALS = 2000, MOST_RUNS = 400 };

static double draw(unsigned short *seed, double mean, double spread) {
  return mean * (1 + spread * sqrt(-2 * log(1 - erand48(seed))) * cos(2 * M_PI * erand48(seed)));
}

struct trial {
  size_t runs;
  double growth, spread;
  double slowest;  // The factor of one of the new runs, if it is not zero.
};

static struct gate try_gate(unsigned short *seed, struct trial trial) {
  double values[SIDE_COUNT][MOST_RUNS];
  for (size_t i = 0; i < trial.runs; i++) {
    values[SIDE_OLD][i] = draw(seed, 100, trial.spread);
    values[SIDE_NEW][i] = draw(seed, 100 * (1 + trial.growth), trial.spread);
  }
  values[SIDE_NEW][0] *= trial.slowest > 0 ? trial.slowest : 1;
  struct run_values sides[] = {{values[0], .count = trial.runs}, {values[1], .count = trial.runs}};
  struct gate gate = {0.05, .estimate = run_estimate_of(sides)};
  gate_judge(&gate, trial.runs);
  return gate;
}

static double share_of(enum gate_verdict verdict, struct trial trial) {
  unsigned short seed[3] = {29};
  int count = 0;
  for (int i = 0; i < TRIALS; i++) count += try_gate(seed, trial).verdict == verdict;
  return (double)count / TRIALS;
}

TEST(the_margin_is_student_s) {
  static const double table[][2] = {{2, 2.920}, {4, 2.132}, {8, 1.860}, {30, 1.697}};
  for (size_t i = 0; i < COUNT_OF(table); i++) {
    struct run_estimate estimate = {.error = 1, table[i][0]};
    assert_true(fabs(run_estimate_margin(&estimate, SURE_AT_95) / table[i][1] - 1) < 0.02);
  }
}

TEST(five_runs_tell_a_tenth_from_nothing) {
  assert_true(share_of(GATE_FAILED, (struct trial){5, 0.1, .spread = 0.03}) >= 0.95);
  assert_true(share_of(GATE_PASSED, (struct trial){5, 0, .spread = 0.03}) >= 0.95);
}

TEST(one_run_that_took_twice_as_long_is_no_regression) {
  assert_true(share_of(GATE_PASSED, (struct trial){5, 0, 0.02, 2}) >= 0.95);
}

TEST(no_noise_makes_a_wrong_verdict_likely) {
  for (size_t runs = 2; runs <= 8; runs++) {
    assert_true(share_of(GATE_FAILED, (struct trial){runs, 0, .spread = 0.2}) <= 0.07);
    assert_true(share_of(GATE_PASSED, (struct trial){runs, 0.11, .spread = 0.2}) <= 0.07);
  }
}

TEST(one_run_tells_only_a_gross_change) {
  assert_true(share_of(GATE_UNCLEAR, (struct trial){1, .growth = 0}) == 1);
  assert_true(share_of(GATE_UNCLEAR, (struct trial){1, .growth = 0.1}) == 1);
  assert_true(share_of(GATE_FAILED, (struct trial){1, .growth = 1}) == 1);
}

TEST(the_runs_that_are_asked_for_mostly_do) {
  unsigned short seed[3] = {30};
  int unclear = 0, settled = 0;
  for (int i = 0; i < TRIALS; i++) {
    struct gate gate = try_gate(seed, (struct trial){5, 0, .spread = 0.1});
    if (gate.verdict != GATE_UNCLEAR) continue;
    unclear++;
    struct trial again = {MIN(gate.needed_runs, MOST_RUNS), 0, .spread = 0.1};
    settled += try_gate(seed, again).verdict != GATE_UNCLEAR;
  }
  assert_true(unclear > TRIALS / 4 && settled > 0.9 * unclear);
}
