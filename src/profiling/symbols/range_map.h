// Named ranges of addresses that come and go, as those of generated code do. A new range replaces
// every one that it overlaps. All zeros is an empty map.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "src/base/hash_map.h"

// A moment that is known only to lie between two times, on the real-time clock.
struct time_bounds {
  uint64_t earliest_ns;
  uint64_t latest_ns;
};

// The whole function of which a range is a part.
struct function_extent {
  uint64_t start;
  uint64_t size;
  uint64_t code_offset;  // Of a copy of its code, in a jitdump. Zero if there is none.
};

struct named_range {
  uint64_t start;
  uint64_t size;
  // For the caller's own use, and zeros at first:
  struct time_bounds named_at;
  struct function_extent whole;
  struct hash_map ids;
  char name[];
};

struct range_map {
  void *tree;
  size_t bytes;
  // Unless this is null, it takes over each range that leaves the map, and must free it.
  void (*on_remove)(struct range_map *map, struct named_range *range);
};

// What a range takes of memory.
size_t named_range_bytes(const struct named_range *range);

// Null when out of memory, or if the range is empty or wraps around.
struct named_range *range_map_add(struct range_map *map, uint64_t start, uint64_t size,
                                  const char *name, size_t name_length);
void range_map_remove(struct range_map *map, uint64_t start, uint64_t size);
void range_map_clear(struct range_map *map);
struct named_range *range_map_find(const struct range_map *map, uint64_t address);
