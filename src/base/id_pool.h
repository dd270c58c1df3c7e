// Small ids, from 1 up, that are used again once given back. All zeros is a fresh pool.
#pragma once

#include <stdint.h>

#include "src/base/vector.h"

struct id_pool {
  uint32_t highest;
  VECTOR(uint32_t) free;
};

static inline void id_pool_deinit(struct id_pool *pool) {
  VECTOR_FREE(&pool->free);
  pool->highest = 0;
}

static inline uint32_t id_pool_take(struct id_pool *pool) {
  return pool->free.count ? pool->free.items[--pool->free.count] : ++pool->highest;
}

// Without the memory to note it, the id is never used again, which is harmless.
static inline void id_pool_give_back(struct id_pool *pool, uint32_t id) {
  (void)VECTOR_PUSH(&pool->free, id);
}
