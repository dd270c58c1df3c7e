// The strings, mappings and frames that all instances share, and what the unwinder's ids stand
// for among them. A frame holds references to its parts. It belongs to the loop thread, and all
// zeros is an empty one.
#pragma once

#include "src/profiling/arch/stack.h"
#include "src/profiling/common/interner.h"
#include "src/profiling/modules/definitions.h"

struct frame {
  uint32_t mapping;
  uint32_t name;  // The empty string for a frame that has none.
  uint64_t address;
  uint64_t function_offset_plus_one;
  uint32_t file;  // Zero if unknown.
  uint32_t line;
  uint64_t role;  // Wide, since frames are compared by their bytes.
};

struct frame_mapping {
  uint32_t path;
  uint32_t build_id;  // Zero if it has none.
  struct image_segment code;
};

// What the look-up at the stop needs to find a mapping's file or JIT map again.
struct lookup_module {
  enum lookup_source source;
  struct file_key key;
  struct space_owner owner;
  struct mapping mapping;
};

struct frame_table {
  struct interner strings;
  struct interner mappings;
  struct interner frames;
  VECTOR(uint32_t) by_unwinder_id;
  VECTOR(uint8_t) definition_kinds;
  struct hash_map lookup_modules;  // By mapping.
  uint32_t markers[STACK_END_COUNT];
  VECTOR(uint32_t) taken;
};

void frame_table_deinit(struct frame_table *table);
void frame_table_apply_definitions(struct frame_table *table, const struct buffer *definitions);

// The frame of a location, with no new reference. Zero if memory ran out when it was defined.
static inline uint32_t frame_table_at(const struct frame_table *table, uint32_t location) {
  return location < table->by_unwinder_id.capacity ? table->by_unwinder_id.items[location] : 0;
}

// The frame that marks a stack which is not whole, with no new reference. Zero when out of memory.
uint32_t frame_table_marker(struct frame_table *table, enum stack_end end);

void frame_table_release(struct frame_table *table, uint32_t frame);

// The outermost frame comes first. Each lasts until the next batch comes back.
struct frame_stack {
  const uint32_t *frames;
  size_t depth;
  enum stack_end end;
  uint32_t needed_bytes;  // As in a batch's result.
};

// Takes the next of a batch's results. The stack lasts until the next call, and is empty if memory
// ran out anywhere on its way.
struct frame_stack frame_table_take_stack(struct frame_table *table, struct cursor *results);

static inline const struct frame *frame_table_frame(const struct frame_table *table, uint32_t id) {
  return (const struct frame *)interner_get(&table->frames, id)->bytes;
}

static inline const struct frame_mapping *frame_table_mapping(const struct frame_table *table,
                                                              uint32_t id) {
  return (const struct frame_mapping *)interner_get(&table->mappings, id)->bytes;
}

static inline const struct interned *frame_table_string(const struct frame_table *table,
                                                        uint32_t id) {
  return interner_get(&table->strings, id);
}
