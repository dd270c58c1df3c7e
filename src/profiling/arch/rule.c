#include "src/profiling/arch/rule.h"

#include <stdlib.h>

bool rule_cache_reserve(struct rule_cache *cache) {
  if ((cache->count + 1) * 8 <= cache->capacity * 5) return true;
  struct rule_cache grown = {.capacity = cache->capacity ? cache->capacity * 2 : 64,
                             .count = cache->count};
  grown.slots = calloc(grown.capacity, sizeof *grown.slots);
  if (!grown.slots) return false;
  for (size_t i = 0; i < cache->capacity; i++) {
    if (cache->slots[i].kind) *rule_cache_slot(&grown, cache->slots[i].key) = cache->slots[i];
  }
  free(cache->slots);
  *cache = grown;
  return true;
}
