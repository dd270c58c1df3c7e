// Named ranges of addresses that come and go, as those of generated code do. A new range replaces
// every one that it overlaps. All zeros is an empty map.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "src/base/hash_map.h"

struct named_range {
  uint64_t start;
  uint64_t size;
  struct hash_map notes;  // For the caller's own use. It empties this in `on_remove`.
  char name[];
};

struct range_map {
  void *tree;
  size_t bytes;
  void (*on_remove)(void *context, struct named_range *range);  // May be null.
  void *context;
};

bool range_map_add(struct range_map *map, uint64_t start, uint64_t size, const char *name,
                   size_t name_length);
void range_map_remove(struct range_map *map, uint64_t start, uint64_t size);
void range_map_clear(struct range_map *map);
struct named_range *range_map_find(const struct range_map *map, uint64_t address);
