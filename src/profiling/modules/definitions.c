#include "src/profiling/modules/definitions.h"

#include "src/profiling/arch/rule.h"

// An item is its kind, its id, the struct of its kind if any, and its text if any.
static bool append(struct definition_writer *writer, enum definition_kind kind, uint32_t id,
                   const void *body, size_t body_bytes, const char *text) {
  uint32_t head[] = {kind, id};
  size_t text_bytes = text ? strlen(text) + 1 : 0;
  return buffer_room(writer->out, sizeof head + body_bytes + text_bytes) &&
         buffer_append(writer->out, head, sizeof head) &&
         buffer_append(writer->out, body, body_bytes) &&
         buffer_append(writer->out, text, text_bytes);
}

static uint32_t add(struct definition_writer *writer, enum definition_kind kind, const void *body,
                    size_t body_bytes, const char *text) {
  if (!writer->ids.free.count && writer->ids.highest == RULE_MAX_LOCATION) return 0;
  uint32_t id = id_pool_take(&writer->ids);
  if (append(writer, kind, id, body, body_bytes, text)) return id;
  id_pool_give_back(&writer->ids, id);
  return 0;
}

uint32_t definitions_add_module(struct definition_writer *writer, const char *path,
                                const struct module_definition *module) {
  return add(writer, DEFINES_MODULE, module, sizeof *module, path);
}

uint32_t definitions_add_name(struct definition_writer *writer, const char *name) {
  return add(writer, DEFINES_NAME, NULL, 0, name);
}

uint32_t definitions_add_location(struct definition_writer *writer,
                                  struct location_definition location) {
  size_t count = writer->ids.highest + (size_t)2;
  if (!VECTOR_RESERVE(&writer->roles, count) || !VECTOR_RESERVE(&writer->function_starts, count))
    return 0;
  uint32_t id = add(writer, DEFINES_LOCATION, &location, sizeof location, NULL);
  if (!id) return 0;
  writer->roles.items[id] = location.role;
  writer->function_starts.items[id] = location.function_start;
  return id;
}

void definitions_retire(struct definition_writer *writer, uint32_t id) {
  if (id) (void)VECTOR_PUSH(&writer->retired, id);
}

uint32_t definitions_keep_id(struct definition_writer *writer, struct hash_map *map, uint64_t key,
                             uint32_t id) {
  if (!id || hash_map_put_id(map, key, id)) return id;
  definitions_retire(writer, id);
  return 0;
}

void definitions_retire_all(struct definition_writer *writer, struct hash_map *map) {
  void *id;
  HASH_MAP_EACH (id, map) definitions_retire(writer, (uint32_t)(uintptr_t)id);
  hash_map_deinit(map);
}

void definitions_begin(struct definition_writer *writer, struct buffer *out) {
  writer->out = out;
  VECTOR_EACH (id, &writer->retired) {
    if (append(writer, DEFINITION_ENDS, *id, NULL, 0, NULL)) id_pool_give_back(&writer->ids, *id);
  }
  VECTOR_FREE(&writer->retired);
  if (writer->ids.free.count == writer->ids.highest) id_pool_deinit(&writer->ids);
}

void definition_writer_deinit(struct definition_writer *writer) {
  hash_map_deinit(&writer->markers);
  VECTOR_FREE(&writer->roles);
  VECTOR_FREE(&writer->function_starts);
  VECTOR_FREE(&writer->retired);
  id_pool_deinit(&writer->ids);
}

bool definitions_next(struct cursor *definitions, struct definition *item) {
  item->kind = cursor_u32(definitions);
  item->id = cursor_u32(definitions);
  if (item->kind == DEFINES_MODULE) cursor_read(definitions, &item->module, sizeof item->module);
  if (item->kind == DEFINES_LOCATION)
    cursor_read(definitions, &item->location, sizeof item->location);
  if (item->kind == DEFINES_MODULE || item->kind == DEFINES_NAME)
    item->text = cursor_string(definitions);
  return !definitions->failed;
}
