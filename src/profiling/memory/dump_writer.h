// Counts the allocations that come back from the unwind queue, and writes the counts as dumps.
//
// A dump holds running totals, of which the importer takes differences. It forgets the earlier
// totals when interning restarts, so this sequence never does. It belongs to the loop thread.
#pragma once

#include "src/profiling/common/trace_notes.h"
#include "src/profiling/memory/target.h"

struct dump_writer {
  // The caller sets these, and zeroes the rest:
  struct trace_notes *notes;
  const struct heap_config *config;

  uint64_t last_iid;
  uint64_t packet_count;
};

// Adds an allocation to its process's usage. False if that has reached a limit.
bool dump_writer_count(struct dump_writer *writer, const struct heap_entry *entry,
                       struct frame_stack stack);

// Writes the sites that have changed. The last dump also says how the profile ended.
void dump_writer_dump(struct dump_writer *writer, struct heap_target *target, uint64_t time_ns,
                      bool is_last);
