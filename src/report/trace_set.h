// The traces that one side of a report adds up: in which order they are read, which of them are
// files of one recording and so share a clock, and which lie outside the range of time.
#pragma once

#include "src/report/model/clock_time.h"
#include "src/report/read/packet_reader.h"
#include "src/report/trace_paths.h"

// It takes the place of the reader's own range. Either end may be all zeros.
struct clock_range {
  struct clock_time from, to;
};

static inline bool clock_range_is_set(const struct clock_range *range) {
  return clock_time_is_set(&range->from) || clock_time_is_set(&range->to);
}

// Adds the traces up in the reader's profile. Fails unless they all have the same events.
bool trace_set_read(const trace_paths *paths, const struct clock_range *range,
                    struct packet_reader *reader, struct error *error);
