#include "src/report/analysis/diff_verdict.h"

#include <math.h>

#include "test/unit/profiles.h"

struct pair {
  struct profile profiles[SIDE_COUNT];
  struct diff_basis basis;
};

static void find_basis(struct pair *pair) {
  assert_true(diff_basis_find(&pair->basis, pair->profiles, (struct view[SIDE_COUNT]){0}));
  for (int side = 0; side < SIDE_COUNT; side++) profile_deinit(&pair->profiles[side]);
}

static char sign_of(const struct pair *pair, struct weights weights) {
  struct diff_change change = diff_judge(&pair->basis, weights);
  return change.verdict ? '~' : change.excess > 0 ? '+' : '-';
}

// Each function calls the same leaf, so only their totals tell them apart.
static void check(const char *expected, const uint64_t *old, const uint64_t *new) {
  struct pair pair = {0};
  char signs[8] = "";
  for (size_t i = 0; expected[i]; i++) {
    add_stack(&pair.profiles[SIDE_OLD], (char[]){'m', (char)('a' + i), 'z', 0}, old[i]);
    add_stack(&pair.profiles[SIDE_NEW], (char[]){'m', (char)('a' + i), 'z', 0}, new[i]);
  }
  find_basis(&pair);
  for (size_t i = 0; expected[i]; i++)
    signs[i] = sign_of(&pair, (struct weights){{new[i], old[i]}});
  assert_string_equal(signs, expected);
}

#define SAMPLES(...) ((const uint64_t[]){__VA_ARGS__})

TEST(in_the_same_work_the_functions_whose_amounts_moved_have_changed) {
  check("~+", SAMPLES(1000, 1000), SAMPLES(1000, 1300));
  check("~-", SAMPLES(1000, 1000), SAMPLES(1000, 700));
  check("~+++", SAMPLES(1000, 1000, 1000, 1000), SAMPLES(1000, 1300, 1300, 1300));
  check("+~-", SAMPLES(1000, 1000, 1000), SAMPLES(1500, 1000, 500));
  check("+~", SAMPLES(1900, 100), SAMPLES(3800, 100));
}

TEST(new_and_gone_functions_leave_the_others_unchanged) {
  check("~+-", SAMPLES(1000, 0, 500), SAMPLES(1000, 2000, 0));
  check("~~+", SAMPLES(1000, 500, 0), SAMPLES(3000, 1500, 6000));
  check("-++", SAMPLES(300, 200, 0), SAMPLES(0, 900, 100));
  check("~~+", SAMPLES(500, 0, 0), SAMPLES(500, 11, 30));
  check("~~~", SAMPLES(1000, 0, 1), SAMPLES(1000, 1, 0));
}

TEST(in_recordings_of_other_lengths_the_functions_that_agree_are_unchanged) {
  check("~~~", SAMPLES(2000, 1000, 40), SAMPLES(6000, 3000, 40));
  check("~~~", SAMPLES(6000, 3000, 40), SAMPLES(2000, 1000, 40));
  check("~~~~", SAMPLES(1000, 870, 64, 17), SAMPLES(210, 183, 33, 0));
  check("~+", SAMPLES(1000, 1000), SAMPLES(2000, 2600));
  check("~+", SAMPLES(2000, 2000), SAMPLES(1000, 1300));
  check("~~-", SAMPLES(1000, 1000, 1000), SAMPLES(3000, 3000, 2000));
  check("-~~~", SAMPLES(7000, 1000, 1000, 1000), SAMPLES(9000, 2000, 2000, 2000));
}

TEST(in_a_fixed_time_a_function_that_was_crowded_out_is_not_faster) {
  check("~+", SAMPLES(1000, 1000), SAMPLES(870, 1130));
  check("~~+", SAMPLES(3000, 3000, 3000), SAMPLES(1800, 1800, 5400));
  check("-+", SAMPLES(400, 200), SAMPLES(200, 400));
}

TEST(a_renamed_caller_does_not_hide_the_scale) {
  struct pair pair = {0};
  add_stack(&pair.profiles[SIDE_OLD], "ma", 1000);
  add_stack(&pair.profiles[SIDE_NEW], "na", 3000);
  find_basis(&pair);
  assert_int_equal(sign_of(&pair, (struct weights){{3000, 1000}}), '~');
}

// Scatters samples at random over the 400 stacks below a function.
static void scatter(struct pair *pair, enum side side, char function, int samples,
                    unsigned short *seed) {
  while (samples--) {
    char middle = (char)('A' + 20 * pow(erand48(seed), 2)), leaf = (char)('A' + 20 * erand48(seed));
    add_stack(&pair->profiles[side], (char[]){'m', function, middle, leaf, 0}, 1);
  }
}

TEST(functions_with_many_light_callees_are_judged_as_surely) {
  static const struct {
    int first, second;
    char sign;
  } cases[] = {{1000, 1000, '~'}, {1000, 1300, '+'}, {1000, 700, '-'}, {2500, 2500, '~'}};
  for (size_t run = 0; run < 25 * COUNT_OF(cases); run++) {
    unsigned short seed[] = {1, run, 2};
    int first = cases[run % COUNT_OF(cases)].first, second = cases[run % COUNT_OF(cases)].second;
    struct pair pair = {0};
    scatter(&pair, SIDE_OLD, 'a', 1000, seed);
    scatter(&pair, SIDE_OLD, 'b', 1000, seed);
    scatter(&pair, SIDE_NEW, 'a', first, seed);
    scatter(&pair, SIDE_NEW, 'b', second, seed);
    find_basis(&pair);
    assert_int_equal(sign_of(&pair, (struct weights){{first, 1000}}), '~');
    assert_int_equal(sign_of(&pair, (struct weights){{second, 1000}}),
                     cases[run % COUNT_OF(cases)].sign);
  }
}

TEST(copies_of_one_stop_are_no_more_evidence_than_one) {
  for (uint64_t copies = 1; copies <= 5; copies += 4) {
    struct pair pair = {0};
    for (int side = 0; side < SIDE_COUNT; side++) {
      struct profile *profile = &pair.profiles[side];
      add_stack(profile, "ma", 2000);
      add_stack(profile, "mb", side == SIDE_NEW ? 290 : 200);
      profile->samples = 2200;
      profile->repeats = profile->samples * (copies - 1);
    }
    find_basis(&pair);
    assert_int_equal(sign_of(&pair, (struct weights){{290, 200}}), copies == 1 ? '+' : '~');
  }
}

TEST(samples_whose_frames_are_unread_may_be_those_of_any_function) {
  struct pair pair = {0};
  for (int side = 0; side < SIDE_COUNT; side++) {
    add_stack(&pair.profiles[side], "ma", 2000);
    add_stack(&pair.profiles[side], "mb", side == SIDE_NEW ? 1500 : 1000);
    add_stack(&pair.profiles[side], side == SIDE_NEW ? "mc" : "m?", 100);
  }
  find_basis(&pair);
  assert_int_equal(sign_of(&pair, (struct weights){{100, 0}}), '~');
  assert_int_equal(sign_of(&pair, (struct weights){{0, 100}}), '~');
  assert_int_equal(sign_of(&pair, (struct weights){{1500, 1000}}), '+');
}
