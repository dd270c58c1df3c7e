#include "src/profiling/common/frame_table.h"

#include "src/base/text.h"

static const char *const marker_names[STACK_END_COUNT] = {
    [STACK_TRUNCATED] = "[truncated]",
    [STACK_NOT_RESIDENT] = "[stack not resident]",
    [STACK_IN_EXEC] = "[exec]",
    [STACK_IN_EXIT] = "[unwind failed: exiting]",
    [STACK_ON_SIGNAL_STACK] = "[unwind failed: signal stack]",
    [STACK_NO_MAPPING] = "[unwind failed: no mapping]",
    [STACK_LOST_MAPPINGS] = "[unwind failed: lost mappings]",
    [STACK_NO_UNWIND_DATA] = "[unwind failed: no unwind data]",
    [STACK_BAD_UNWIND_DATA] = "[unwind failed: bad unwind data]",
    [STACK_UNREADABLE_FILE] = "[unwind failed: unreadable file]",
    [STACK_NO_FRAME_POINTER] = "[unwind failed: no frame pointer]",
    [STACK_32_BIT] = "[unwind failed: 32-bit process]",
    [STACK_BLOCKED_EARLIER] = "[unwind failed: blocked before the recording]",
    [STACK_BLOCKED] = "[unwind failed: blocked thread]",
    [STACK_REFUSED] = "[unwind failed: may not trace]",
    [STACK_MISSED] = "[unwind failed: runs too briefly]",
    [STACK_PARKED_CALLERS] = "[unwind failed: parked frames]",
    [STACK_OUT_OF_MEMORY] = "[unwind failed: out of memory]",
};

static uint32_t add_text(struct frame_table *table, const char *bytes) {
  AUTO_FREE char *text = text_from_bytes(bytes);
  return text ? interner_add(&table->strings, text, strlen(text)) : 0;
}

static bool is_only_reference(const struct interner *interner, uint32_t id) {
  return id && interner_get(interner, id)->references == 1;
}

static uint32_t add_mapping(struct frame_table *table, const char *path,
                            const struct module_definition *module) {
  const struct build_id *build_id = &module->build_id;
  struct frame_mapping mapping = {add_text(table, path), 0, module->code};
  if (build_id->size)
    mapping.build_id = interner_add(&table->strings, build_id->bytes, build_id->size);
  uint32_t id = mapping.path ? interner_add(&table->mappings, &mapping, sizeof mapping) : 0;
  if (!is_only_reference(&table->mappings, id)) {
    interner_release(&table->strings, mapping.path);
    interner_release(&table->strings, mapping.build_id);
  }
  return id;
}

static void release_mapping(struct frame_table *table, uint32_t id) {
  if (is_only_reference(&table->mappings, id)) {
    interner_release(&table->strings, frame_table_mapping(table, id)->path);
    interner_release(&table->strings, frame_table_mapping(table, id)->build_id);
    AUTO_FREE struct lookup_module *lookup = hash_map_remove(&table->lookup_modules, id);
    if (lookup) {
      held_file_release(lookup->owner.root);
      mapped_file_release(lookup->mapping.file);
    }
  }
  interner_release(&table->mappings, id);
}

static uint32_t add_frame(struct frame_table *table, struct frame frame) {
  frame.name = frame.name ? interner_retain(&table->strings, frame.name)
                          : interner_add(&table->strings, "", 0);
  uint32_t id =
      frame.name && frame.mapping ? interner_add(&table->frames, &frame, sizeof frame) : 0;
  if (is_only_reference(&table->frames, id)) {
    interner_retain(&table->mappings, frame.mapping);
    interner_retain(&table->strings, frame.file);
  } else {
    interner_release(&table->strings, frame.name);
  }
  return id;
}

void frame_table_release(struct frame_table *table, uint32_t frame) {
  if (is_only_reference(&table->frames, frame)) {
    interner_release(&table->strings, frame_table_frame(table, frame)->name);
    interner_release(&table->strings, frame_table_frame(table, frame)->file);
    release_mapping(table, frame_table_frame(table, frame)->mapping);
  }
  interner_release(&table->frames, frame);
}

uint32_t frame_table_marker(struct frame_table *table, enum stack_end end) {
  if (table->markers[end]) return table->markers[end];
  static const struct module_definition no_file;
  struct frame frame = {.mapping = add_mapping(table, MARKER_MODULE_PATH, &no_file),
                        .name = add_text(table, marker_names[end])};
  if (frame.name) table->markers[end] = add_frame(table, frame);
  release_mapping(table, frame.mapping);
  interner_release(&table->strings, frame.name);
  return table->markers[end];
}

struct frame_stack frame_table_take_stack(struct frame_table *table, struct cursor *results) {
  enum stack_end end = cursor_u32(results);
  size_t depth = cursor_u32(results);
  uint32_t needed_bytes = cursor_u32(results);
  const uint32_t *locations = cursor_take_array(results, depth, sizeof *locations);
  if (!locations || !VECTOR_RESERVE(&table->taken, depth + 1)) return (struct frame_stack){0};
  uint32_t *out = table->taken.items;
  bool is_complete = !marker_names[end] || (*out++ = frame_table_marker(table, end));
  for (size_t i = depth; i--;) is_complete &= (*out++ = frame_table_at(table, locations[i])) != 0;
  if (!is_complete) return (struct frame_stack){0};
  return (struct frame_stack){table->taken.items, out - table->taken.items, end, needed_bytes};
}

static uint32_t add_module(struct frame_table *table, const char *path,
                           const struct module_definition *module) {
  uint32_t id = add_mapping(table, path, module);
  struct lookup_module *lookup = hash_map_get(&table->lookup_modules, id);
  if (!id || (!lookup && !module->lookup_source)) return id;
  if (lookup) {
    // Without a build id, a trace cannot tell two versions of one path apart.
    if (!module->build_id.size && memcmp(&lookup->key, &module->key, sizeof lookup->key) != 0)
      lookup->source = LOOKUP_NOTHING;
    return id;
  }
  if (!module->build_id.size && !is_only_reference(&table->mappings, id)) return id;
  lookup = malloc(sizeof *lookup);
  if (!lookup || !hash_map_put(&table->lookup_modules, id, lookup)) {
    free(lookup);
    return id;
  }
  *lookup =
      (struct lookup_module){module->lookup_source, module->key, .owner = module->space->owner};
  if (module->mapping) lookup->mapping = *module->mapping;
  if (lookup->mapping.file) lookup->mapping.file->references++;
  if (module->moved_file.inode) {
    struct mapping_report report = {.identity = module->moved_file, .path = path};
    lookup->mapping.file = mapped_file_create(&report, 0, 0);
  }
  held_file_retain(lookup->owner.root);
  return id;
}

static void forget(struct frame_table *table, uint32_t unwinder_id) {
  uint32_t id = table->by_unwinder_id.items[unwinder_id];
  enum definition_kind kind = table->definition_kinds.items[unwinder_id];
  table->by_unwinder_id.items[unwinder_id] = 0;
  if (kind == DEFINES_MODULE) release_mapping(table, id);
  if (kind == DEFINES_NAME) interner_release(&table->strings, id);
  if (kind == DEFINES_LOCATION) frame_table_release(table, id);
}

static uint32_t define(struct frame_table *table, const struct definition *item) {
  if (item->kind == DEFINES_MODULE) return add_module(table, item->text, &item->module);
  if (item->kind == DEFINES_NAME) return add_text(table, item->text);
  const struct location_definition *location = &item->location;
  return add_frame(table, (struct frame){frame_table_at(table, location->module),
                                         frame_table_at(table, location->name), location->address,
                                         location->function_offset_plus_one,
                                         frame_table_at(table, location->file), location->line,
                                         MIN(location->role, ROLE_RUNTIME)});
}

void frame_table_apply_definitions(struct frame_table *table, const struct buffer *definitions) {
  struct cursor cursor = cursor_over(definitions->data, definitions->size);
  for (struct definition item; cursor.left && definitions_next(&cursor, &item);) {
    if (!VECTOR_RESERVE(&table->definition_kinds, item.id + (size_t)1) ||
        !VECTOR_RESERVE(&table->by_unwinder_id, item.id + (size_t)1))
      continue;
    forget(table, item.id);
    if (item.kind == DEFINITION_ENDS) continue;
    table->definition_kinds.items[item.id] = item.kind;
    table->by_unwinder_id.items[item.id] = define(table, &item);
  }
}

void frame_table_deinit(struct frame_table *table) {
  size_t count = MIN(table->by_unwinder_id.capacity, table->definition_kinds.capacity);
  for (size_t id = 0; id < count; id++) forget(table, id);
  for (int end = 0; end < STACK_END_COUNT; end++) frame_table_release(table, table->markers[end]);
  VECTOR_FREE(&table->by_unwinder_id);
  VECTOR_FREE(&table->definition_kinds);
  VECTOR_FREE(&table->taken);
  hash_map_deinit(&table->lookup_modules);
  *table = (struct frame_table){0};
}
