// Writes the entries that come back from the unwind queue as packets. It belongs to the loop
// thread.
#pragma once

#include "src/profiling/capture/capture.h"
#include "src/profiling/common/interned_output.h"
#include "src/profiling/perf/entries.h"

struct sample_writer {
  // The caller sets these, and zeroes the rest:
  struct interned_output *output;
  struct sample_totals *totals;
  struct capture *capture;  // It learns how far walks reach. May be null.

  struct hash_map waits;        // By thread.
  VECTOR(uint64_t) blocked_ns;  // Running totals, by CPU.
};

void sample_writer_deinit(struct sample_writer *writer);
// Writes the waits that still go on as ending at this time. With zero, they count as skipped.
void sample_writer_end_waits(struct sample_writer *writer, uint64_t time_ns);
void sample_writer_write_batch(struct sample_writer *writer, const struct unwind_batch *batch);
