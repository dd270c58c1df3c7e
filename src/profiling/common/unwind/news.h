// How the unwinder tells its user what its numbers mean. A stack comes back as location ids. Each
// id is defined once, by value, in the news of the batch that first uses it, and is forgotten in
// later news before it is used again. Modules and names have ids from the same pool.
#pragma once

#include "src/base/buffer.h"
#include "src/base/cursor.h"
#include "src/base/id_pool.h"
#include "src/profiling/common/symbols/elf_file.h"
#include "src/profiling/common/target/file_request.h"

enum news_kind { NEWS_MODULE, NEWS_NAME, NEWS_LOCATION, NEWS_FORGET };

// What can be learned of a module's frames after they are written.
enum late_source { LATE_NOTHING, LATE_DWARF, LATE_JIT_MAP };

struct module_news {
  struct build_id build_id;
  enum late_source late_source;
  struct file_key key;
  // Where it was first seen. The space lasts as long as the batch.
  const struct address_space *space;
  const struct mapping *mapping;
};

struct location_news {
  uint32_t module;
  uint32_t name;                      // Zero if it has none.
  uint64_t address;                   // In the module's own terms.
  uint64_t function_offset_plus_one;  // For one with no name, if its function's start is known.
};

struct news_item {
  enum news_kind kind;
  uint32_t id;
  struct module_news module;
  struct location_news location;
  const char *text;  // A module's path, or a name.
};

// The unwinder's side. All zeros is a fresh one.
struct news_writer {
  struct buffer *out;
  struct id_pool ids;
  VECTOR(uint32_t) retired;
};

// Directs the news to a batch, and forgets in it what was retired so far.
void news_begin(struct news_writer *writer, struct buffer *out);
void news_writer_deinit(struct news_writer *writer);

// These return the new id, or zero when out of memory.
uint32_t news_add_module(struct news_writer *writer, const char *path,
                         const struct module_news *module);
uint32_t news_add_name(struct news_writer *writer, const char *name);
uint32_t news_add_location(struct news_writer *writer, struct location_news location);

// The id stays valid for the present batch. Zero is ignored.
void news_retire(struct news_writer *writer, uint32_t id);

// Returns the id, or retires it and returns zero when out of memory.
uint32_t news_keep_id(struct news_writer *writer, struct hash_map *map, uint64_t key, uint32_t id);
// Retires every id in the map, and empties it.
void news_retire_all(struct news_writer *writer, struct hash_map *map);

// The reader's side. False at the end.
bool news_next(struct cursor *news, struct news_item *item);
