// Our side of the blocks that stacks are copied into. Each is a loan, which goes back to the
// program when its last user is done. The pool lasts until then, even if its capture has closed.
// The loop thread owns it.
#pragma once

#include "src/profiling/capture/bpf/shared.h"
#include "src/profiling/capture/perf/event_attrs.h"

// How much memory a config gets for its stacks and its samples.
struct pool_plan {
  uint32_t block_count;     // For all CPUs together.
  uint32_t max_copy_bytes;  // The longest copy.
  size_t ring_bytes;        // For each CPU.
};

struct pool_plan pool_plan_for(const struct capture_config *config, size_t cpu_count,
                               uint64_t machine_bytes);

struct pool_block {
  struct loan loan;
  struct pool *pool;
  bool is_mapped;  // Whether it has been held before.
};

struct pool {
  uint8_t *bytes;
  struct shared_state *shared;  // Null once the pool is closed.
  uint32_t block_count;
  uint32_t held_blocks;
  struct pool_block blocks[];
};

// The pool takes over the mapping of `bytes`, unless this returns null for lack of memory.
struct pool *pool_create(uint8_t *bytes, uint32_t block_count, struct shared_state *shared);
void pool_close(struct pool *pool);

// Takes a reference to a block that the program has written to.
struct loan *pool_hold(struct pool *pool, uint32_t number);
