// How the places of a heap profile have grown over time.
#pragma once

#include "src/report/analysis/causes.h"

// The profile's time in steps of one length.
struct growth {
  uint64_t step_ns;
  size_t step_count, cause_count;
  int64_t *changes;  // For each cause in its order, what each step has added.
};

// `step_ns` must be a multiple of the timeline's interval. `is_wanted` is by location. If it is not
// null, only stacks with such a location count. False when out of memory.
bool growth_find(struct growth *growth, const struct causes *causes, const struct profile *profile,
                 uint64_t step_ns, const bool *is_wanted);
void growth_deinit(struct growth *growth);
#define AUTO_GROWTH __attribute__((cleanup(growth_deinit)))

static inline const int64_t *growth_of(const struct growth *growth, size_t cause) {
  return growth->changes + cause * growth->step_count;
}

struct growth_trend {
  enum { TREND_UNKNOWN, TREND_STEADY, TREND_FILLED_ONCE, TREND_UNEVEN } kind;
  double per_second;    // Of a steady one, in its second half.
  uint64_t settled_ns;  // By then the others had nearly all that they have at the end.
};

struct growth_trend growth_judge(const int64_t *changes, size_t count, uint64_t step_ns);
