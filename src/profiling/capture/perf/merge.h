// Reads many rings in the order of time, in passes. It belongs to the loop thread.
//
// A pass ends at a moment that was read from the clock before any ring was looked at. Whatever
// a record up to that moment depends on, such as the mapping of its code, had been written by
// then, so it is in the same pass. A record costs the logarithm of the number of rings.
#pragma once

#include "src/base/vector.h"
#include "src/profiling/capture/perf/ring.h"

struct merge_source {
  struct ring ring;
  size_t id_bytes;   // As records_id_bytes gives them.
  uint64_t end;      // The ring's head when this pass began.
  uint64_t old_end;  // The ring's head when the previous pass began.
};

struct merge_item {
  uint64_t time_ns;
  struct merge_source *source;
};

// All zeros is a merge of no rings.
struct merge {
  VECTOR(struct merge_source *) sources;
  VECTOR(struct merge_item) heap;
  uint64_t horizon_ns;
};

// Makes sure that so many more sources can be added.
bool merge_reserve(struct merge *merge, size_t more);
// The source must stay where it is.
bool merge_add(struct merge *merge, struct merge_source *source);
void merge_deinit(struct merge *merge);

// Starts a pass, also in the middle of one.
void merge_begin(struct merge *merge, uint64_t now_ns);

// The source of the earliest record, or null at the end of the pass.
static inline struct merge_source *merge_peek(const struct merge *merge) {
  return merge->heap.count ? merge->heap.items[0].source : NULL;
}

// Moves that source past its record, which stays readable until the ring is released.
void merge_advance(struct merge *merge);
