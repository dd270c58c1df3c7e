// Defines stacks inside the packets of a dump, which can then be read when a central buffer has
// wrapped and lost all that came before. It belongs to the loop thread.
//
// Interned data cannot serve. Readers ignore it after a loss, until interning restarts, and at a
// restart the trace processor forgets the earlier dumps and would count their totals twice.
#pragma once

#include "src/profiling/common/interned_output.h"
#include "src/profiling/memory/usage.h"

struct dump_stacks {
  // Set by the user, in a struct that is otherwise all zeros:
  struct interned_output *output;

  struct hash_map held_frames;  // Each has a reference in the frame table.
  struct hash_map defined;      // By the present dump. The user clears it after each.
  VECTOR(uint32_t) frames;      // Of the stack that is being defined, the innermost first.
  struct buffer fields;         // Of a HeapPacket, for the user to write and clear.
};

void dump_stacks_deinit(struct dump_stacks *stacks);

// Keeps a stack's frames for later dumps, and has their lines looked up at the stop. False when out
// of memory.
bool dump_stacks_hold(struct dump_stacks *stacks, const uint32_t *frames, size_t depth);

// Whether the trace processor takes an interned definition of this stack and one of ours for the
// same stack. If it does not, using both would count the stack twice.
bool dump_stacks_match_interned(const struct dump_stacks *stacks, const uint32_t *frames,
                                size_t depth);

// These add to `fields` whatever the present dump lacks: of the mappings of all sites, or of the
// stack of one.
void dump_stacks_define_mappings(struct dump_stacks *stacks, const struct heap_usage *usage);
void dump_stacks_define(struct dump_stacks *stacks, const struct heap_usage *usage,
                        const struct heap_site *site);
