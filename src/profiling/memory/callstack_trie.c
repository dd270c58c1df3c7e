#include "src/profiling/memory/callstack_trie.h"

#include <string.h>

#include "src/base/hash_map.h"

static bool reserve(struct callstack_trie *trie, size_t extra) {
  size_t capacity = trie->capacity ? trie->capacity : 1024;
  while ((trie->count + extra) * 4 > capacity * 3) capacity *= 2;
  if (capacity == trie->capacity) return true;
  struct trie_node *nodes = calloc(capacity, sizeof *nodes);
  if (!nodes) return false;
  for (size_t i = 0; i < trie->capacity; i++) {
    if (!trie->nodes[i].id) continue;
    size_t index = trie->nodes[i].hash & (capacity - 1);
    while (nodes[index].id) index = (index + 1) & (capacity - 1);
    nodes[index] = trie->nodes[i];
  }
  free(trie->nodes);
  trie->nodes = nodes;
  trie->capacity = capacity;
  return true;
}

static struct trie_node *find_or_add(struct callstack_trie *trie, uint32_t parent,
                                     const struct trie_step *step) {
  size_t mask = trie->capacity - 1;
  for (size_t index = step->hash & mask;; index = (index + 1) & mask) {
    struct trie_node *node = &trie->nodes[index];
    if (!node->id)
      *node = (struct trie_node){step->hash, parent, step->frame, ++trie->count, false};
    if (node->parent == parent && node->frame == step->frame) return node;
  }
}

uint32_t callstack_trie_add(struct callstack_trie *trie, const uint32_t *frames, size_t depth,
                            bool *is_new) {
  if (!depth || !reserve(trie, depth) || !VECTOR_RESERVE(&trie->last, depth)) return 0;
  struct trie_step *path = trie->last.items;
  size_t same = 0;
  while (same + 1 < depth && same < trie->last.count && path[same].frame == frames[same]) same++;
  uint32_t hash = same ? path[same - 1].hash : 0;
  for (size_t i = same; i < depth; i++) {
    hash = (uint32_t)hash_mix((uint64_t)hash << 32 | frames[i]);
    path[i] = (struct trie_step){frames[i], hash, 0};
    __builtin_prefetch(&trie->nodes[hash & (trie->capacity - 1)]);
  }
  struct trie_node *node;
  do {
    node = find_or_add(trie, same ? path[same - 1].id : 0, &path[same]);
    path[same].id = node->id;
  } while (++same < depth);
  trie->last.count = depth;
  *is_new = !node->was_leaf;
  node->was_leaf = true;
  return node->id;
}

void callstack_trie_deinit(struct callstack_trie *trie) {
  free(trie->nodes);
  VECTOR_FREE(&trie->last);
  *trie = (struct callstack_trie){0};
}
