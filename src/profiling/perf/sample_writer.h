// Writes the entries that come back from the unwind queue as packets. It belongs to the loop
// thread.
#pragma once

#include "src/profiling/capture/capture.h"
#include "src/profiling/common/interned_output.h"
#include "src/profiling/perf/entries.h"

// The running totals of a profile that has waits, in the order of its events. A profile of waits
// alone has only the first.
enum { TIME_ALL, TIME_RUNNING, TIME_WAITING, TIME_COUNT };

struct cpu_totals {
  uint64_t times_ns[TIME_COUNT];
  // Each event's running total. Each part of a recording counts from zero.
  uint64_t last[MAX_EVENTS], at_part_start[MAX_EVENTS];
};

struct sample_writer {
  // The caller sets these, and zeroes the rest:
  struct interned_output *output;
  struct sample_totals *totals;
  uint64_t wall_period_ns;  // What a running sample weighs in a wall-clock profile. Otherwise zero.
  struct capture *capture;  // For its `adapt_copy_size`. May be null.

  struct hash_map waits;  // By thread.
  VECTOR(struct cpu_totals) cpus;
};

void sample_writer_deinit(struct sample_writer *writer);
// Writes the waits that still go on as ending at this time. With zero, they count as skipped.
void sample_writer_end_waits(struct sample_writer *writer, uint64_t time_ns);
void sample_writer_write_batch(struct sample_writer *writer, const struct unwind_batch *batch);
// Writes the waits that go on as far as this time, and makes the counts start from zero again.
void sample_writer_end_part(struct sample_writer *writer, uint64_t time_ns);
