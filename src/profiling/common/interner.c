#include "src/profiling/common/interner.h"

#include <string.h>

static struct interned *find_in(struct interned *entry, const void *value, size_t size) {
  while (entry && (entry->size != size || memcmp(entry->bytes, value, size) != 0))
    entry = entry->next;
  return entry;
}

uint32_t interner_find(const struct interner *interner, const void *value, size_t size) {
  const struct interned *entry =
      find_in(hash_map_get(&interner->by_hash, hash_bytes(value, size)), value, size);
  return entry ? entry->id : 0;
}

uint32_t interner_add(struct interner *interner, const void *value, size_t size) {
  uint64_t hash = hash_bytes(value, size);
  struct interned *first = hash_map_get(&interner->by_hash, hash),
                  *entry = find_in(first, value, size);
  if (entry) {
    entry->references++;
    return entry->id;
  }
  entry = malloc(sizeof *entry + size + 1);
  if (!entry || !VECTOR_RESERVE(&interner->by_id, interner->ids.highest + (size_t)2) ||
      !hash_map_put(&interner->by_hash, hash, entry)) {
    free(entry);
    return 0;
  }
  *entry = (struct interned){first, id_pool_take(&interner->ids), 1, size};
  *(uint8_t *)mempcpy(entry->bytes, value, size) = 0;
  interner->by_id.items[entry->id] = entry;
  interner->count++;
  return entry->id;
}

void interner_release(struct interner *interner, uint32_t id) {
  struct interned *entry = id ? interner_get(interner, id) : NULL;
  if (!entry || --entry->references) return;
  uint64_t hash = hash_bytes(entry->bytes, entry->size);
  struct interned *first = hash_map_get(&interner->by_hash, hash), **link = &first;
  while (*link && *link != entry) link = &(*link)->next;
  *link = entry->next;
  if (first) {
    hash_map_put(&interner->by_hash, hash, first);
  } else {
    hash_map_remove(&interner->by_hash, hash);
  }
  interner->by_id.items[id] = NULL;
  id_pool_give_back(&interner->ids, id);
  free(entry);
  if (!--interner->count) interner_deinit(interner);
}

void interner_deinit(struct interner *interner) {
  for (size_t id = 0; id < interner->by_id.capacity; id++) free(interner->by_id.items[id]);
  hash_map_deinit(&interner->by_hash);
  VECTOR_FREE(&interner->by_id);
  id_pool_deinit(&interner->ids);
  interner->count = 0;
}
