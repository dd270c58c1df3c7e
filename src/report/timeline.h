// When each total of a profile had its weight, in at most a thousand intervals of a round length.
// They grow with the trace, so that its memory does not. All zeros is an empty timeline.
#pragma once

#include "src/base/hash_map.h"
#include "src/base/vector.h"

enum { MAX_INTERVALS = 1000 };

struct timeline_cell {
  uint32_t total;  // Its id in the profile.
  uint32_t interval;
  uint64_t samples;
  uint64_t weight;
};

struct timeline {
  uint64_t interval_ns;
  VECTOR(struct timeline_cell) cells;
  struct hash_map indexes;  // Plus one, by total and interval.
};

// Spreads the weight of a sample over the `length_ns` before its time. False when out of memory.
bool timeline_add(struct timeline *timeline, uint32_t total, uint64_t time_ns, uint64_t length_ns,
                  uint64_t weight);
void timeline_deinit(struct timeline *timeline);
