#include "src/profiling/capture/bpf/pool.h"

#include <sys/mman.h>

#include "src/base/macros.h"

static void free_if_unused(struct pool *pool) {
  if (pool->shared || pool->held_blocks) return;
  munmap(pool->bytes, (size_t)pool->block_count * POOL_BLOCK_BYTES);
  free(pool);
}

static void on_returned(struct loan *loan) {
  const struct pool_block *block = CONTAINER_OF(loan, struct pool_block, loan);
  struct pool *pool = block->pool;
  struct shared_state *shared = pool->shared;
  pool->held_blocks--;
  if (!shared) return free_if_unused(pool);
  __atomic_store_n(&shared->is_block_taken[block - pool->blocks], 0, __ATOMIC_RELEASE);
  __atomic_store_n(&shared->returned, shared->returned + 1, __ATOMIC_RELEASE);
}

struct pool *pool_create(uint8_t *bytes, uint32_t block_count, struct shared_state *shared) {
  struct pool *pool = malloc(sizeof *pool + block_count * sizeof *pool->blocks);
  if (!pool) return NULL;
  *pool = (struct pool){bytes, shared, block_count, .held_blocks = 0};
  for (uint32_t i = 0; i < block_count; i++)
    pool->blocks[i] = (struct pool_block){{0, on_returned}, pool};
  // It holds other processes' stacks.
  madvise(bytes, (size_t)block_count * POOL_BLOCK_BYTES, MADV_DONTDUMP);
  return pool;
}

void pool_close(struct pool *pool) {
  if (!pool) return;
  pool->shared = NULL;
  free_if_unused(pool);
}
