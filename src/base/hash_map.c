#include "src/base/hash_map.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "src/base/pages.h"

enum { KEPT_SLOTS = 1024 };  // A map this small never shrinks.

void hash_map_deinit(struct hash_map *map) {
  free(map->slots);
  *map = (struct hash_map){0};
}

void hash_map_free_all(struct hash_map *map) {
  for (size_t i = 0; i < map->capacity; i++) free(map->slots[i].value);
  hash_map_deinit(map);
}

uint64_t hash_bytes(const void *data, size_t size) { return XXH3_64bits(data, size); }

void *hash_allocate_slots(size_t count, size_t size) {
  void *slots = reallocarray(NULL, count, size);
  if (!slots) return NULL;
  pages_prepare_writes(slots, count * size);
  explicit_bzero(slots, count * size);
  return slots;
}

static bool resize(struct hash_map *map, size_t capacity) {
  struct hash_map resized = {hash_allocate_slots(capacity, sizeof *resized.slots), capacity,
                             map->count};
  if (!resized.slots) return false;
  for (size_t i = 0; i < map->capacity; i++) {
    if (map->slots[i].value) *hash_map_slot(&resized, map->slots[i].key) = map->slots[i];
  }
  free(map->slots);
  *map = resized;
  return true;
}

bool hash_map_put(struct hash_map *map, uint64_t key, void *value) {
  if (2 * map->count >= map->capacity && !hash_map_get(map, key) &&
      !resize(map, map->capacity ? 2 * map->capacity : 8))
    return false;
  struct hash_map_slot *slot = hash_map_slot(map, key);
  map->count += !slot->value;
  *slot = (struct hash_map_slot){key, value};
  return true;
}

void hash_map_put_copy(struct hash_map *map, uint64_t key, const void *value, size_t size) {
  free(hash_map_remove(map, key));
  void *copy = malloc(size);
  if (copy && !hash_map_put(map, key, memcpy(copy, value, size))) free(copy);
}

// Later entries move back into the hole, so that no probe stops short of them.
static void free_slot(struct hash_map *map, size_t hole) {
  size_t mask = map->capacity - 1;
  for (size_t next = (hole + 1) & mask; map->slots[next].value; next = (next + 1) & mask) {
    size_t home = hash_mix(map->slots[next].key) & mask;
    if (((next - home) & mask) >= ((next - hole) & mask)) {
      map->slots[hole] = map->slots[next];
      hole = next;
    }
  }
  map->slots[hole].value = NULL;
  map->count--;
}

void *hash_map_remove(struct hash_map *map, uint64_t key) {
  void *value = hash_map_get(map, key);
  if (!value) return NULL;
  free_slot(map, hash_map_slot(map, key) - map->slots);
  if (map->capacity > KEPT_SLOTS && 16 * map->count < map->capacity) resize(map, map->capacity / 4);
  return value;
}

void hash_map_remove_if(struct hash_map *map, bool (*drop)(void *value, void *context),
                        void *context) {
  for (size_t i = 0; i < map->capacity; i++) {
    while (map->slots[i].value && drop(map->slots[i].value, context)) free_slot(map, i);
  }
}

void *hash_map_next(const struct hash_map *map, size_t *index) {
  while (*index < map->capacity) {
    void *value = map->slots[(*index)++].value;
    if (value) return value;
  }
  return NULL;
}
