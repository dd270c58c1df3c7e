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
                            const struct build_id *build_id) {
  struct frame_mapping mapping = {add_text(table, path), 0};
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
    AUTO_FREE struct late_module *late = hash_map_remove(&table->late_modules, id);
    if (late) {
      held_file_release(late->owner.root);
      mapped_file_release(late->mapping.file);
    }
  }
  interner_release(&table->mappings, id);
}

static uint32_t add_frame(struct frame_table *table, struct frame frame) {
  frame.name = frame.name ? interner_retain(&table->strings, frame.name) : add_text(table, "");
  uint32_t id =
      frame.name && frame.mapping ? interner_add(&table->frames, &frame, sizeof frame) : 0;
  if (is_only_reference(&table->frames, id)) {
    interner_retain(&table->mappings, frame.mapping);
  } else {
    interner_release(&table->strings, frame.name);
  }
  return id;
}

void frame_table_release(struct frame_table *table, uint32_t frame) {
  if (is_only_reference(&table->frames, frame)) {
    interner_release(&table->strings, frame_table_frame(table, frame)->name);
    release_mapping(table, frame_table_frame(table, frame)->mapping);
  }
  interner_release(&table->frames, frame);
}

uint32_t frame_table_marker(struct frame_table *table, enum stack_end end) {
  if (table->markers[end]) return table->markers[end];
  struct frame frame = {.mapping = add_mapping(table, "[tperf]", &(struct build_id){0}),
                        .name = add_text(table, marker_names[end])};
  if (frame.name) table->markers[end] = add_frame(table, frame);
  release_mapping(table, frame.mapping);
  interner_release(&table->strings, frame.name);
  return table->markers[end];
}

struct frame_stack frame_table_take_stack(struct frame_table *table, struct cursor *results) {
  enum stack_end end = cursor_u32(results);
  size_t depth = cursor_u32(results);
  const uint32_t *locations = cursor_take_array(results, depth, sizeof *locations);
  if (!locations || !VECTOR_RESERVE(&table->taken, depth + 1)) return (struct frame_stack){0};
  uint32_t *out = table->taken.items;
  bool is_complete = !end || (*out++ = frame_table_marker(table, end));
  for (size_t i = depth; i--;) is_complete &= (*out++ = frame_table_at(table, locations[i])) != 0;
  if (!is_complete) return (struct frame_stack){0};
  return (struct frame_stack){table->taken.items, out - table->taken.items, end};
}

static uint32_t add_module(struct frame_table *table, const char *path,
                           const struct module_news *module) {
  uint32_t id = add_mapping(table, path, &module->build_id);
  struct late_module *late = hash_map_get(&table->late_modules, id);
  if (!id || (!late && !module->late_source)) return id;
  if (late) {
    // Without a build id, a trace cannot tell two versions of one path apart.
    if (!module->build_id.size && memcmp(&late->key, &module->key, sizeof late->key) != 0) {
      late->source = LATE_NOTHING;
    }
    return id;
  }
  if (!module->build_id.size && !is_only_reference(&table->mappings, id)) return id;
  late = malloc(sizeof *late);
  if (!late || !hash_map_put(&table->late_modules, id, late)) {
    free(late);
    return id;
  }
  *late = (struct late_module){module->late_source, module->key, .owner = module->space->owner};
  if (module->mapping) late->mapping = *module->mapping;
  if (late->mapping.file) late->mapping.file->references++;
  held_file_retain(late->owner.root);
  return id;
}

static void forget(struct frame_table *table, uint32_t news_id) {
  uint32_t id = table->by_news_id.items[news_id];
  enum news_kind kind = table->news_kinds.items[news_id];
  table->by_news_id.items[news_id] = 0;
  if (kind == NEWS_MODULE) release_mapping(table, id);
  if (kind == NEWS_NAME) interner_release(&table->strings, id);
  if (kind == NEWS_LOCATION) frame_table_release(table, id);
}

static uint32_t define(struct frame_table *table, const struct news_item *item) {
  if (item->kind == NEWS_MODULE) return add_module(table, item->text, &item->module);
  if (item->kind == NEWS_NAME) return add_text(table, item->text);
  const struct location_news *location = &item->location;
  return add_frame(table, (struct frame){frame_table_at(table, location->module),
                                         frame_table_at(table, location->name), location->address,
                                         location->function_offset_plus_one});
}

void frame_table_apply_news(struct frame_table *table, const struct buffer *news) {
  struct cursor cursor = cursor_over(news->data, news->size);
  for (struct news_item item; cursor.left && news_next(&cursor, &item);) {
    if (!VECTOR_RESERVE(&table->news_kinds, item.id + (size_t)1) ||
        !VECTOR_RESERVE(&table->by_news_id, item.id + (size_t)1)) {
      continue;
    }
    forget(table, item.id);
    if (item.kind == NEWS_FORGET) continue;
    table->news_kinds.items[item.id] = item.kind;
    table->by_news_id.items[item.id] = define(table, &item);
  }
}

void frame_table_deinit(struct frame_table *table) {
  size_t count = MIN(table->by_news_id.capacity, table->news_kinds.capacity);
  for (size_t id = 0; id < count; id++) forget(table, id);
  for (int end = 0; end < STACK_END_COUNT; end++) frame_table_release(table, table->markers[end]);
  VECTOR_FREE(&table->by_news_id);
  VECTOR_FREE(&table->news_kinds);
  VECTOR_FREE(&table->taken);
  hash_map_deinit(&table->late_modules);
  *table = (struct frame_table){0};
}
