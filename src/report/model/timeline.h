// The weight of each of a profile's totals over time. The intervals have a round length, which
// grows with the trace so that memory does not. The caller sets `max_intervals`, and zeroes the
// rest.
#pragma once

#include <stdint.h>

#include "src/base/vector.h"

enum { MAX_INTERVALS = 1000 };

// A total may have several for one interval.
struct timeline_cell {
  uint32_t total;  // An id among the profile's totals.
  uint16_t interval;
  uint16_t samples;
  uint64_t weight;  // Of a heap's measure it is a change, and may be negative.
};

struct timeline {
  uint32_t max_intervals;  // From 2 to MAX_INTERVALS. Zero if no timeline is kept.
  uint64_t interval_ns;
  VECTOR(struct timeline_cell) cells;
  VECTOR(uint32_t) newest;  // By total: the index of its newest cell, plus one.
};

// Spreads the weight of a sample over the `length_ns` before its time. False when out of memory.
bool timeline_add(struct timeline *timeline, uint32_t total, uint16_t samples, uint64_t time_ns,
                  uint64_t length_ns, uint64_t weight);
// Replaces each cell's total by `groups[total]`, or drops the cell if that is zero. The cells are
// then merged, and in the order of group and interval. False when out of memory.
bool timeline_regroup(struct timeline *timeline, const uint32_t *groups);
void timeline_deinit(struct timeline *timeline);
