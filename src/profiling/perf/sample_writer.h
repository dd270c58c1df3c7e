// Writes the entries that come back from the unwind queue as packets. It belongs to the loop
// thread.
#pragma once

#include "src/profiling/common/interned_output.h"
#include "src/profiling/perf/entries.h"

struct sample_writer {
  // Set by the user, in a struct that is otherwise all zeros:
  struct interned_output *output;
  struct sample_totals *totals;
  // Gets each ENTRY_FLUSH and ENTRY_STOP, once all before it are written.
  void (*on_marker)(struct sample_writer *writer, const struct entry *marker);

  struct hash_map waits;        // By thread.
  VECTOR(uint64_t) blocked_ns;  // Running totals, by CPU.
};

void sample_writer_deinit(struct sample_writer *writer);
void sample_writer_write_batch(struct sample_writer *writer, const struct unwind_batch *batch);
