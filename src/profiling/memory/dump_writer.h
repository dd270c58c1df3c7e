// Counts the allocations that come back from the unwind queue, and writes the totals as dumps. It
// belongs to the loop thread.
//
// A dump holds running totals by stack, of which the trace processor takes differences. It forgets
// the earlier totals when interning restarts, so this sequence never does. Most dumps list only the
// stacks whose totals have changed. A central buffer may wrap and lose those, so under the service
// some dumps stand alone: they list every stack, and define each one themselves. Interned data
// cannot serve there, since readers ignore it after a loss until interning restarts.
#pragma once

#include "src/profiling/common/trace_notes.h"
#include "src/profiling/memory/target.h"

struct dump_writer {
  // Set by the user, in a struct that is otherwise all zeros:
  struct trace_notes *notes;
  const struct heap_config *config;

  uint64_t last_iid;
  uint64_t packet_count;
  struct hash_map held_frames;  // Each has a reference in the frame table.
  struct hash_map defined;      // By the present dump.
  VECTOR(uint32_t) frames;      // Of the stack that is being defined, the innermost first.
  struct buffer fields;         // Of the next HeapPacket.
};

void dump_writer_deinit(struct dump_writer *writer);

// False if the target has more stacks or blocks than we can hold.
bool dump_writer_count(struct dump_writer *writer, const struct heap_entry *entry,
                       struct frame_stack stack);

enum dump_kind {
  DUMP_CHANGES,
  DUMP_WHOLE,  // Stands alone, if the buffer may wrap.
  DUMP_LAST,   // Whole, and also says how the profile ended.
};

void dump_writer_dump(struct dump_writer *writer, struct heap_target *target, uint64_t time_ns,
                      enum dump_kind kind);

// Writes a dump of each target in a list, for a file that will take them back. So later dumps are
// as if these had never been written.
void dump_writer_draft(struct dump_writer *writer, struct heap_target *first, uint64_t time_ns);
