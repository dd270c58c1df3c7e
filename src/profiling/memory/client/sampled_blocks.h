// The live blocks that were sampled, so that only their frees are sent. Its memory is mapped, to
// leave the program's heap as it would be. All zeros is an empty set. The caller holds a lock for
// all but sampled_blocks_may_have.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { BLOCK_FILTER_BYTES = 4 * 1024 * 1024 };

struct sampled_block {
  uintptr_t address;  // Zero in a free slot.
  uint64_t sequence;
};

struct sampled_blocks {
  _Atomic(_Atomic uint8_t *) filter;         // Counts the blocks at each index. Never unmapped.
  _Alignas(64) struct sampled_block *slots;  // Apart from the filter, which every free reads.
  size_t capacity;                           // Zero or a power of two.
  size_t count;
};

// Neighbours share cache lines of the filter, as they do of the heap.
static inline size_t sampled_blocks_index(uintptr_t address) {
  return ((address >> 4) + (address >> 26) * 0x9e3779) % BLOCK_FILTER_BYTES;
}

static inline bool sampled_blocks_may_have(const struct sampled_blocks *blocks, uintptr_t address) {
  const _Atomic uint8_t *filter = atomic_load_explicit(&blocks->filter, memory_order_acquire);
  return filter &&
         atomic_load_explicit(&filter[sampled_blocks_index(address)], memory_order_relaxed);
}

void sampled_blocks_clear(struct sampled_blocks *blocks);

// The address must not be in the set. False when out of memory.
bool sampled_blocks_add(struct sampled_blocks *blocks, struct sampled_block block);

// Returns the block's sequence number, or zero if it was not there.
uint64_t sampled_blocks_remove(struct sampled_blocks *blocks, uintptr_t address);
