// Numbers distinct stacks from 1 up, in the order in which they come. A stack is known by 96 bits
// of a hash with a random seed, so it takes one look-up and 16 bytes, however deep it is. Among
// half a million, two are taken for one with a chance below 10^-17. All zeros has no stacks.
#pragma once

#include "src/base/hash_map.h"

struct stack_ids {
  struct hash_map by_hash;  // A value has the rest of the hash, and the id.
  uint64_t seed;
  uint32_t count;
};

// Returns the stack's id, or zero when out of memory, and tells whether the id is new.
uint32_t stack_ids_add(struct stack_ids *ids, const uint32_t *frames, size_t depth, bool *is_new);

// Leaves no stacks.
void stack_ids_deinit(struct stack_ids *ids);
