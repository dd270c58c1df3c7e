#include "src/profiling/common/stack_ids.h"

#include <stdlib.h>
#include <xxhash.h>

uint32_t stack_ids_add(struct stack_ids *ids, const uint32_t *frames, size_t depth, bool *is_new) {
  if (!ids->count) arc4random_buf(&ids->seed, sizeof ids->seed);
  XXH128_hash_t hash = XXH3_128bits_withSeed(frames, depth * sizeof *frames, ids->seed);
  uint64_t value = (uintptr_t)hash_map_get(&ids->by_hash, hash.low64);
  *is_new = !value || value >> 32 != hash.high64 >> 32;
  if (!*is_new) return (uint32_t)value;
  value = hash.high64 >> 32 << 32 | (ids->count + 1);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return hash_map_put(&ids->by_hash, hash.low64, (void *)(uintptr_t)value) ? ++ids->count : 0;
}

void stack_ids_deinit(struct stack_ids *ids) {
  hash_map_deinit(&ids->by_hash);
  ids->count = 0;
}
