#include "src/profiling/symbols/range_map.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum { OVERHEAD_BYTES = sizeof(struct named_range) + 48 };

size_t named_range_bytes(const struct named_range *range) {
  return OVERHEAD_BYTES + strlen(range->name);
}

// Ranges that overlap count as equal.
static int compare(const void *left, const void *right) {
  const struct named_range *a = left, *b = right;
  return a->start + a->size <= b->start ? -1 : b->start + b->size <= a->start;
}

static struct named_range *find(const struct range_map *map, uint64_t start, uint64_t size) {
  struct named_range wanted = {.start = start, .size = size};
  struct named_range **found = tfind(&wanted, &map->tree, compare);
  return found ? *found : NULL;
}

struct named_range *range_map_find(const struct range_map *map, uint64_t address) {
  return find(map, address, 1);
}

void range_map_remove(struct range_map *map, uint64_t start, uint64_t size) {
  for (struct named_range *range; (range = find(map, start, size));) {
    tdelete(range, &map->tree, compare);
    map->bytes -= named_range_bytes(range);
    if (map->on_remove) {
      map->on_remove(map, range);
    } else {
      free(range);
    }
  }
}

void range_map_clear(struct range_map *map) { range_map_remove(map, 0, UINT64_MAX); }

struct named_range *range_map_add(struct range_map *map, uint64_t start, uint64_t size,
                                  const char *name, size_t name_length) {
  if (start + size <= start) return NULL;
  range_map_remove(map, start, size);
  struct named_range *range = calloc(1, sizeof *range + name_length + 1);
  if (!range) return NULL;
  range->start = start;
  range->size = size;
  memcpy(range->name, name, name_length);
  if (!tsearch(range, &map->tree, compare)) {
    free(range);
    return NULL;
  }
  map->bytes += named_range_bytes(range);
  return range;
}
