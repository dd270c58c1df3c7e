// A map from 64-bit keys to pointers that are not null and stay the caller's. All zeros is empty.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hash_map_slot {
  uint64_t key;
  void *value;  // Null in a free slot.
};

struct hash_map {
  struct hash_map_slot *slots;
  size_t capacity;  // Zero or a power of two.
  size_t count;
};

void hash_map_deinit(struct hash_map *map);

// Frees every value, then the map.
void hash_map_free_all(struct hash_map *map);

static inline uint64_t hash_mix(uint64_t value) {
  __uint128_t product = (__uint128_t)value * UINT64_C(0x9e3779b97f4a7c15);
  return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

uint64_t hash_bytes(const void *data, size_t size);

// As calloc. A search reads a slot before it writes it, which in calloc's untouched memory would
// cost two page faults.
void *hash_allocate_slots(size_t count, size_t size);

// The slot that holds the key, or the free one where it belongs. The map must have slots.
static inline struct hash_map_slot *hash_map_slot(const struct hash_map *map, uint64_t key) {
  size_t mask = map->capacity - 1, index = hash_mix(key) & mask;
  while (map->slots[index].value && map->slots[index].key != key) index = (index + 1) & mask;
  return &map->slots[index];
}

static inline void *hash_map_get(const struct hash_map *map, uint64_t key) {
  return map->count ? hash_map_slot(map, key)->value : NULL;
}

// Adds or replaces. False when out of memory, which replacing never is.
bool hash_map_put(struct hash_map *map, uint64_t key, void *value);

// For a map that owns its values: frees the value with that key, and stores a copy of the new value
// if memory allows.
void hash_map_put_copy(struct hash_map *map, uint64_t key, const void *value, size_t size);

// For a map whose values are ids other than zero.
static inline uint32_t hash_map_get_id(const struct hash_map *map, uint64_t key) {
  return (uint32_t)(uintptr_t)hash_map_get(map, key);
}

static inline bool hash_map_put_id(struct hash_map *map, uint64_t key, uint32_t id) {
  return hash_map_put(map, key, (void *)(uintptr_t)id);  // NOLINT(performance-no-int-to-ptr)
}

// Returns the value that it removed, or null.
void *hash_map_remove(struct hash_map *map, uint64_t key);

// Removes each value for which `drop` returns true; `drop` may free it. A value that stays may be
// offered twice.
void hash_map_remove_if(struct hash_map *map, bool (*drop)(void *value, void *context),
                        void *context);

// The next value at or after `*index`, or null.
void *hash_map_next(const struct hash_map *map, size_t *index);

// Sets the variable `value` to each value in turn. The map must not change meanwhile.
#define HASH_MAP_EACH(value, map) \
  for (size_t value##_index = 0; ((value) = hash_map_next(map, &value##_index));)
