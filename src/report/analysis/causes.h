// Sums a view's running stacks, or those of a heap, by their places.
#pragma once

#include "src/report/analysis/places.h"

struct cause {
  struct place place;  // That of work has one frame, and that of an allocation three and no call.
  uint32_t id;
  uint64_t weight;
  uint64_t heap[HEAP_MEASURE_COUNT];
};

struct causes {
  struct interner keys;
  VECTOR(struct cause) list;  // The heaviest first.
  VECTOR(uint32_t) ids;       // By the id of a total. Zero for one that is not shown.
  uint64_t weight;
};

// `causes` must be all zeros before.
void causes_find(struct causes *causes, struct places *places, enum place_kind kind);
void causes_deinit(struct causes *causes);
