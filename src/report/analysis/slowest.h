// The longest stretches and waits that a view shows, each with its place.
#pragma once

#include "src/report/analysis/places.h"

struct slow_row {
  struct slow_span span;
  struct place place;  // For a stretch with no samples, that of the wait which ends it.
  bool is_place_of_end;
  bool blocks_loop;   // Whether it is of a task, so that its event loop could run no other.
  uint64_t usual_ns;  // The mean of its thread's other stretches, or of its stack's other waits.
};

typedef VECTOR(struct slow_row) slow_rows;

// Appends at most so many of the profile's spans, the longest first.
void slowest_find(slow_rows *rows, struct places *places, const struct slow_spans *spans,
                  size_t most);

bool slow_row_stands_far_out(const struct slow_row *row);
