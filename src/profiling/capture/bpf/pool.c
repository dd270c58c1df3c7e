#include "src/profiling/capture/bpf/pool.h"

#include <sys/mman.h>

#include "src/base/pages.h"

enum {
  DEFAULT_MAX_COPY_BYTES = 1024 * 1024,
  // With both rings, this makes under 4 MiB for each CPU at 1 kHz.
  BYTES_PER_HERTZ = 3328,
  // The kernel clears the whole pool at the start, so past that rate it grows more slowly.
  USUAL_HERTZ = 1000,
  BYTES_PER_FURTHER_HERTZ = 1024,
  MIN_BYTES_PER_CPU = 512 * 1024,
  MAX_BYTES_PER_CPU = 32 * 1024 * 1024,
  // Of the longest: one that is being unwound, one that waits, and one that is being made.
  MIN_COPIES = 3,
};

static uint64_t bytes_for_rate(uint64_t hertz) {
  uint64_t usual = MIN(hertz, USUAL_HERTZ);
  return usual * BYTES_PER_HERTZ + (hertz - usual) * BYTES_PER_FURTHER_HERTZ;
}

struct pool_plan pool_plan_for(const struct capture_config *config, size_t cpu_count,
                               uint64_t machine_bytes) {
  uint64_t each = (uint64_t)config->ring_pages * CONFIG_PAGE_BYTES;
  if (!each) {
    each = config->frequency || event_spec_is_clock(config->events.items)
               ? bytes_for_rate(event_attrs_samples_per_second(config))
               : MAX_BYTES_PER_CPU / 2;
    each =
        MAX(MIN(MIN(each, MAX_BYTES_PER_CPU), machine_bytes / 32 / cpu_count), MIN_BYTES_PER_CPU);
  }
  struct pool_plan plan = {.max_copy_bytes = roundup(config->stack_bytes, 8),
                           .ring_bytes = MIN_RING_BYTES};
  if (!config->stack_bytes) {
    uint64_t fitting = config->ring_pages ? each * cpu_count / MIN_COPIES : UINT64_MAX;
    // The kernel lowers perf_event_max_sample_rate, for everybody, by the time that a PMU's
    // interrupts take. So there we copy no more than it would itself.
    if (event_spec_is_hardware(config->events.items)) fitting = 0;
    plan.max_copy_bytes =
        MAX(MIN(fitting & ~UINT64_C(7), DEFAULT_MAX_COPY_BYTES), SHORT_COPY_BYTES);
  }
  // Each CPU keeps the block that it is filling, and a copy may start in the middle of one.
  uint64_t least =
      howmany(MIN_COPIES * plan.max_copy_bytes, POOL_BLOCK_BYTES) + MIN_COPIES + cpu_count;
  plan.block_count = MIN(MAX(each * cpu_count / POOL_BLOCK_BYTES, least), MAX_POOL_BLOCKS);
  // A sample takes about 400 bytes of its ring, which comes on top of the pool. A size that the
  // config set must hold as many samples as it would with the kernel's own copy, however short that
  // is.
  bool has_short_copies = config->ring_pages && plan.max_copy_bytes < 8 * KIB;
  while (plan.ring_bytes < each / (has_short_copies ? 4 : 16)) plan.ring_bytes *= 2;
  return plan;
}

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
    pool->blocks[i] = (struct pool_block){{0, on_returned}, .pool = pool};
  // The blocks hold other processes' stacks.
  madvise(bytes, (size_t)block_count * POOL_BLOCK_BYTES, MADV_DONTDUMP);
  return pool;
}

struct loan *pool_hold(struct pool *pool, uint32_t number) {
  struct pool_block *block = &pool->blocks[number];
  if (!block->is_mapped)
    pages_prepare_reads(pool->bytes + (size_t)number * POOL_BLOCK_BYTES, POOL_BLOCK_BYTES);
  block->is_mapped = true;
  pool->held_blocks += !block->loan.references++;
  return &block->loan;
}

void pool_close(struct pool *pool) {
  if (!pool) return;
  pool->shared = NULL;
  free_if_unused(pool);
}
