#include "src/profiling/memory/client/sampled_blocks.h"

#include <sys/mman.h>

#include "src/base/hash_map.h"

enum { FIRST_CAPACITY = 1024 };

static void *map_zeros(size_t bytes) {
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return NULL;
  madvise(memory, bytes, MADV_DONTFORK);
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return memory;
}

static void unmap_slots(const struct sampled_blocks *blocks) {
  if (blocks->slots) munmap(blocks->slots, blocks->capacity * sizeof *blocks->slots);
}

// A count that this leaves behind, in a program that has locked its memory, only costs a look-up.
void sampled_blocks_clear(struct sampled_blocks *blocks) {
  if (blocks->filter) madvise((void *)blocks->filter, BLOCK_FILTER_BYTES, MADV_DONTNEED);
  unmap_slots(blocks);
  blocks->slots = NULL;
  blocks->capacity = blocks->count = 0;
}

static size_t find(const struct sampled_block *slots, size_t capacity, uintptr_t address) {
  size_t index = hash_mix(address) & (capacity - 1);
  while (slots[index].address && slots[index].address != address)
    index = (index + 1) & (capacity - 1);
  return index;
}

static bool grow(struct sampled_blocks *blocks) {
  size_t capacity = blocks->capacity ? 2 * blocks->capacity : FIRST_CAPACITY;
  if (!blocks->filter) blocks->filter = map_zeros(BLOCK_FILTER_BYTES);
  struct sampled_block *slots = blocks->filter ? map_zeros(capacity * sizeof *slots) : NULL;
  if (!slots) return false;
  for (size_t i = 0; i < blocks->capacity; i++) {
    uintptr_t address = blocks->slots[i].address;
    if (address) slots[find(slots, capacity, address)] = blocks->slots[i];
  }
  unmap_slots(blocks);
  blocks->slots = slots;
  blocks->capacity = capacity;
  return true;
}

// A count that has reached its top stays there.
static void count_in_filter(struct sampled_blocks *blocks, uintptr_t address, int change) {
  _Atomic uint8_t *count = &blocks->filter[sampled_blocks_index(address)];
  uint8_t old = atomic_load_explicit(count, memory_order_relaxed);
  if (old < UINT8_MAX) atomic_store_explicit(count, old + change, memory_order_relaxed);
}

bool sampled_blocks_add(struct sampled_blocks *blocks, struct sampled_block block) {
  if (4 * blocks->count >= 3 * blocks->capacity && !grow(blocks)) return false;
  blocks->slots[find(blocks->slots, blocks->capacity, block.address)] = block;
  blocks->count++;
  count_in_filter(blocks, block.address, 1);
  return true;
}

uint64_t sampled_blocks_remove(struct sampled_blocks *blocks, uintptr_t address) {
  if (!blocks->count) return 0;
  struct sampled_block *slots = blocks->slots;
  size_t mask = blocks->capacity - 1, hole = find(slots, blocks->capacity, address);
  if (!slots[hole].address) return 0;
  uint64_t sequence = slots[hole].sequence;
  for (size_t next = (hole + 1) & mask; slots[next].address; next = (next + 1) & mask) {
    if (((next - hash_mix(slots[next].address)) & mask) < ((next - hole) & mask)) continue;
    slots[hole] = slots[next];
    hole = next;
  }
  slots[hole].address = 0;
  blocks->count--;
  count_in_filter(blocks, address, -1);
  return sequence;
}
