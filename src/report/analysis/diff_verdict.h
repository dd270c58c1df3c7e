// Decides which functions changed between two profiles, and in what order they are shown. The text
// and the page both go by these rules.
//
// Two recordings seldom hold the same amount of work, and a function that changes moves the total
// too. So the reference is the code that did not change: the basis says by what factor its weight
// differs, and every function is judged against that.
#pragma once

#include "src/report/analysis/call_tree.h"

struct diff_basis {
  struct weights whole;
  uint64_t samples[SIDE_COUNT];
  double scale;                // New weight for each unit of old, in the code that did not change.
  double scale_variance;       // Relative to the scale. Zero if the work is taken to be the same.
  double repeats[SIDE_COUNT];  // How many others a sample is a copy of, on average.
  double unread[SIDE_COUNT];   // The share of stacks with frames that could not be read.
  bool is_by_share;   // The recordings hold unlike amounts of work, so amounts say nothing.
  bool is_ambiguous;  // Other code has as good a claim to be unchanged, with a larger scale.
};

// Takes a profile and a view for each side. Compares what the views show, whatever their groups,
// rows and lines. False when out of memory.
bool diff_basis_find(struct diff_basis *basis, const struct profile *profiles,
                     const struct view *views);

// In the order of a table's rows.
enum diff_verdict {
  DIFF_CHANGED,
  DIFF_IN_STEP,  // The amount changed, but only as that of the unchanged code did.
  DIFF_NOISE,
};

struct diff_change {
  enum diff_verdict verdict;
  double excess;  // The new weight less what the scale makes of the old. Positive if it grew.
  double rank;    // Among those of one verdict, the highest is shown first.
};

// For the weights of any function, line or call.
struct diff_change diff_judge(const struct diff_basis *basis, struct weights weights);

// Whether two weights differ beyond the noise, whatever the scale is.
bool diff_has_amount_changed(const struct diff_basis *basis, struct weights weights);

// What a table shows as the change: percent of the old whole if the basis is by share, and
// otherwise an amount.
double diff_shown_change(const struct diff_basis *basis, struct weights weights);

// A change counts if it is so many standard deviations, and so much of the whole.
#define DIFF_LEAST_DEVIATIONS 3
#define DIFF_LEAST_CHANGE 0.005
// Functions below this share are many, so some are far out by chance. Each tenth asks for one more
// deviation.
#define DIFF_LIGHT_SHARE 0.1
// So much of the shorter recording may be paid once, as start-up is, and not grow with the work.
#define DIFF_START_UP_SHARE 0.05
// Runs of the same work differ by about this much on a shared machine, beyond the sampling.
#define DIFF_DRIFT 0.03
// Totals within this part of each other are of one length.
#define DIFF_EQUAL_LENGTH 0.1
