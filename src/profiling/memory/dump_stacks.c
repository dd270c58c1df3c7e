#include "src/profiling/memory/dump_stacks.h"

#include "src/tracing/trace_fields.h"
#include "src/tracing/wire.h"

#define STAND_IN_IID UINT32_MAX  // No string of the frame table has this id.

void dump_stacks_deinit(struct dump_stacks *stacks) {
  void *frame;
  HASH_MAP_EACH (frame, &stacks->held_frames)
    frame_table_release(stacks->output->table, (uintptr_t)frame);
  hash_map_deinit(&stacks->held_frames);
  hash_map_deinit(&stacks->defined);
  VECTOR_FREE(&stacks->frames);
  buffer_deinit(&stacks->fields);
}

bool dump_stacks_hold(struct dump_stacks *stacks, const uint32_t *frames, size_t depth) {
  for (size_t i = 0; i < depth; i++) {
    if (hash_map_get(&stacks->held_frames, frames[i])) continue;
    if (!hash_map_put_id(&stacks->held_frames, frames[i], frames[i])) return false;
    interner_retain(&stacks->output->table->frames, frames[i]);
    if (stacks->output->on_frame) stacks->output->on_frame(stacks->output, frames[i]);
  }
  return true;
}

// A mapping with no build id gets a stand-in from us, which the interned one lacks.
bool dump_stacks_match_interned(const struct dump_stacks *stacks, const uint32_t *frames,
                                size_t depth) {
  const struct frame_table *table = stacks->output->table;
  for (size_t i = 0; i < depth; i++) {
    if (!frame_table_mapping(table, frame_table_frame(table, frames[i])->mapping)->build_id)
      return false;
  }
  return true;
}

// An item's iid is its id in the frame table. True only the first time in a dump.
static bool is_new(struct dump_stacks *stacks, uint32_t field, uint32_t id) {
  uint64_t key = (uint64_t)field << 32 | id;
  if (hash_map_get(&stacks->defined, key)) return false;
  stacks->fields.failed |= !hash_map_put(&stacks->defined, key, stacks);
  return true;
}

static void define_text(struct dump_stacks *stacks, uint32_t iid, const void *text, size_t size) {
  if (!is_new(stacks, HEAP_PACKET_STRINGS, iid)) return;
  size_t start = wire_begin(&stacks->fields, HEAP_PACKET_STRINGS);
  wire_number(&stacks->fields, IID, iid);
  wire_bytes(&stacks->fields, STRING_TEXT, text, size);
  wire_end(&stacks->fields, start);
}

static void define_string(struct dump_stacks *stacks, uint32_t id) {
  const struct interned *string = frame_table_string(stacks->output->table, id);
  define_text(stacks, id, string->bytes, string->size);
}

static void define_mapping(struct dump_stacks *stacks, uint32_t id) {
  if (!is_new(stacks, HEAP_PACKET_MAPPINGS, id)) return;
  const struct frame_mapping *mapping = frame_table_mapping(stacks->output->table, id);
  define_string(stacks, mapping->path);
  if (mapping->build_id) {
    define_string(stacks, mapping->build_id);
  } else {
    define_text(stacks, STAND_IN_IID, STAND_IN_BUILD_ID, strlen(STAND_IN_BUILD_ID));
  }
  size_t start = wire_begin(&stacks->fields, HEAP_PACKET_MAPPINGS);
  wire_number(&stacks->fields, IID, id);
  wire_number(&stacks->fields, MAPPING_BUILD_ID, mapping->build_id ?: STAND_IN_IID);
  wire_number(&stacks->fields, MAPPING_PATH, mapping->path);
  wire_end(&stacks->fields, start);
}

static void define_frame(struct dump_stacks *stacks, uint32_t id) {
  if (!is_new(stacks, HEAP_PACKET_FRAMES, id)) return;
  const struct frame *frame = frame_table_frame(stacks->output->table, id);
  define_mapping(stacks, frame->mapping);
  define_string(stacks, frame->name);
  if (frame->file) define_string(stacks, frame->file);
  size_t start = wire_begin(&stacks->fields, HEAP_PACKET_FRAMES);
  wire_number(&stacks->fields, IID, id);
  wire_number(&stacks->fields, FRAME_NAME, frame->name);
  wire_number(&stacks->fields, FRAME_MAPPING, frame->mapping);
  if (frame->file) wire_number(&stacks->fields, FRAME_FILE, frame->file);
  interned_output_put_frame(&stacks->fields, frame);
  wire_end(&stacks->fields, start);
}

void dump_stacks_define_mappings(struct dump_stacks *stacks, const struct heap_usage *usage) {
  VECTOR_EACH (node, &usage->nodes) {
    if (hash_map_get(&stacks->held_frames, node->frame))
      define_mapping(stacks, frame_table_frame(stacks->output->table, node->frame)->mapping);
  }
}

void dump_stacks_define(struct dump_stacks *stacks, const struct heap_usage *usage,
                        const struct heap_site *site) {
  stacks->frames.count = 0;
  for (uint32_t id = site->node; id; id = usage->nodes.items[id - 1].parent) {
    define_frame(stacks, usage->nodes.items[id - 1].frame);
    stacks->fields.failed |= !VECTOR_PUSH(&stacks->frames, usage->nodes.items[id - 1].frame);
  }
  size_t start = wire_begin(&stacks->fields, HEAP_PACKET_CALLSTACKS);
  wire_number(&stacks->fields, IID, site->iid);
  for (size_t i = stacks->frames.count; i--;)
    wire_number(&stacks->fields, CALLSTACK_FRAMES, stacks->frames.items[i]);
  wire_end(&stacks->fields, start);
}
