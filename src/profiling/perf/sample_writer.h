// Writes the entries that come back from the unwind queue as packets. It belongs to the loop
// thread.
#pragma once

#include "src/profiling/perf/inspections.h"
#include "src/profiling/perf/wait_writer.h"

struct sample_writer {
  // The caller sets these, and zeroes the rest:
  struct packet_writer packets;
  struct wait_writer waits;  // Its `packets` is null unless the profile has waits.
  struct inspections *inspections;
  const struct trace_notes *notes;
  struct capture *capture;  // For its `adapt_copy_size`. May be null.

  uint64_t described_at_restarts;  // Of the track of a tracepoint's fields, plus one.
};

void sample_writer_deinit(struct sample_writer *writer);
void sample_writer_write_batch(struct sample_writer *writer, const struct unwind_batch *batch);
// Writes the waits that go on as far as this time, and makes the counts start from zero again.
void sample_writer_end_part(struct sample_writer *writer, uint64_t time_ns);
