#include "src/profiling/common/unwind/news.h"

#include "src/profiling/common/unwind/rule.h"

// An item is its kind, its id, the struct of its kind if any, and its text if any.
static bool append(struct news_writer *writer, enum news_kind kind, uint32_t id, const void *body,
                   size_t body_bytes, const char *text) {
  uint32_t head[] = {kind, id};
  size_t text_bytes = text ? strlen(text) + 1 : 0;
  return buffer_room(writer->out, sizeof head + body_bytes + text_bytes) &&
         buffer_append(writer->out, head, sizeof head) &&
         buffer_append(writer->out, body, body_bytes) &&
         buffer_append(writer->out, text, text_bytes);
}

static uint32_t add(struct news_writer *writer, enum news_kind kind, const void *body,
                    size_t body_bytes, const char *text) {
  if (!writer->ids.free.count && writer->ids.highest == RULE_MAX_LOCATION) return 0;
  uint32_t id = id_pool_take(&writer->ids);
  if (append(writer, kind, id, body, body_bytes, text)) return id;
  id_pool_give_back(&writer->ids, id);
  return 0;
}

uint32_t news_add_module(struct news_writer *writer, const char *path,
                         const struct module_news *module) {
  return add(writer, NEWS_MODULE, module, sizeof *module, path);
}

uint32_t news_add_name(struct news_writer *writer, const char *name) {
  return add(writer, NEWS_NAME, NULL, 0, name);
}

uint32_t news_add_location(struct news_writer *writer, struct location_news location) {
  return add(writer, NEWS_LOCATION, &location, sizeof location, NULL);
}

void news_retire(struct news_writer *writer, uint32_t id) {
  if (id) (void)VECTOR_PUSH(&writer->retired, id);
}

uint32_t news_keep_id(struct news_writer *writer, struct hash_map *map, uint64_t key, uint32_t id) {
  if (!id || hash_map_put_id(map, key, id)) return id;
  news_retire(writer, id);
  return 0;
}

void news_retire_all(struct news_writer *writer, struct hash_map *map) {
  void *id;
  HASH_MAP_EACH (id, map) news_retire(writer, (uint32_t)(uintptr_t)id);
  hash_map_deinit(map);
}

void news_begin(struct news_writer *writer, struct buffer *out) {
  writer->out = out;
  VECTOR_EACH (id, &writer->retired) {
    if (append(writer, NEWS_FORGET, *id, NULL, 0, NULL)) id_pool_give_back(&writer->ids, *id);
  }
  VECTOR_FREE(&writer->retired);
  if (writer->ids.free.count == writer->ids.highest) id_pool_deinit(&writer->ids);
}

void news_writer_deinit(struct news_writer *writer) {
  VECTOR_FREE(&writer->retired);
  id_pool_deinit(&writer->ids);
}

bool news_next(struct cursor *news, struct news_item *item) {
  item->kind = cursor_u32(news);
  item->id = cursor_u32(news);
  if (item->kind == NEWS_MODULE) cursor_read(news, &item->module, sizeof item->module);
  if (item->kind == NEWS_LOCATION) cursor_read(news, &item->location, sizeof item->location);
  if (item->kind == NEWS_MODULE || item->kind == NEWS_NAME) item->text = cursor_string(news);
  return !news->failed;
}
