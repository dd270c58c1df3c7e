// Gives each distinct stack an id. A node is a frame under a parent node, rooted at the outermost
// frame, so stacks share their common outer part. All zeros is an empty trie.
#pragma once

#include <stdint.h>

#include "src/base/vector.h"

struct trie_node {
  uint32_t hash;  // Of the whole path, so that slots can be prefetched before any id is known.
  uint32_t parent;
  uint32_t frame;
  uint32_t id : 31;  // Zero in a free slot.
  uint32_t was_leaf : 1;
};

struct trie_step {
  uint32_t frame;
  uint32_t hash;
  uint32_t id;
};

struct callstack_trie {
  struct trie_node *nodes;
  size_t capacity;  // Zero or a power of two.
  size_t count;
  VECTOR(struct trie_step) last;  // The previous stack, most of which the next one often repeats.
};

// Takes at least one frame, the outermost first. Returns the stack's id, or zero when out of
// memory, and tells whether this is the first time that the id is returned.
uint32_t callstack_trie_add(struct callstack_trie *trie, const uint32_t *frames, size_t depth,
                            bool *is_new);

// Leaves an empty trie.
void callstack_trie_deinit(struct callstack_trie *trie);
