#include "src/profiling/memory/usage.h"

#include <math.h>

#include "src/base/macros.h"

// A live block is one word: its site, two marks and its size. A thinned one is small, and has its
// level above its size.
enum { BYTES_BITS = 41, LEVEL_SHIFT = 32 };
#define IS_REGION (UINT64_C(1) << (BYTES_BITS - 1))
#define IS_THINNED (IS_REGION >> 1)
#define MAX_BYTES (IS_THINNED - 1)

void heap_usage_deinit(struct heap_usage *usage) {
  callstack_trie_deinit(&usage->trie);
  hash_map_deinit(&usage->site_numbers);
  hash_map_deinit(&usage->blocks);
  VECTOR_FREE(&usage->sites);
  VECTOR_FREE(&usage->nodes);
}

uint64_t heap_usage_weigh(uint64_t size, uint64_t interval_bytes) {
  if (!size || size >= interval_bytes) return size;
  return llround((double)size / -expm1(-(double)size / (double)interval_bytes));
}

// A site that has not changed since the peak still holds what it held then.
struct heap_amount heap_usage_at_peak(const struct heap_usage *usage,
                                      const struct heap_site *site) {
  if (site->saved_peak == usage->peak_number) return site->saved;
  return (struct heap_amount){site->allocated.bytes - site->freed.bytes,
                              site->allocated.blocks - site->freed.blocks,
                              site->allocated.true_blocks - site->freed.true_blocks};
}

static void add(const struct heap_usage *usage, struct heap_site *site, struct heap_amount *sum,
                struct heap_amount more) {
  site->saved = heap_usage_at_peak(usage, site);
  site->saved_peak = usage->peak_number;
  site->has_changed = true;
  *sum = (struct heap_amount){sum->bytes + more.bytes, sum->blocks + more.blocks,
                              sum->true_blocks + more.true_blocks};
}

// Returns what the block stands for.
static struct heap_amount count(const struct heap_usage *usage, struct heap_site *site,
                                struct heap_amount *sum, uint64_t packed) {
  uint64_t level = packed & IS_THINNED ? (packed & MAX_BYTES) >> LEVEL_SHIFT : 0;
  uint64_t size = level ? (uint32_t)packed : packed & MAX_BYTES;
  uint64_t bytes = heap_usage_weigh(size, usage->interval_bytes);
  if (level)
    bytes =
        (__uint128_t)bytes * (usage->interval_bytes << level) / MAX(size, usage->interval_bytes);
  struct heap_amount one = {bytes, 1, size ? (double)bytes / (double)size : 1};
  add(usage, site, sum, one);
  return one;
}

static void grow(struct heap_usage *usage, uint64_t bytes) {
  usage->live_bytes += bytes;
  usage->peak_number += usage->live_bytes > usage->peak_bytes;
  usage->peak_bytes = MAX(usage->peak_bytes, usage->live_bytes);
  usage->peak_malloc_bytes = MAX(usage->peak_malloc_bytes, usage->live_bytes - usage->region_bytes);
}

static bool put_block(struct heap_usage *usage, uint64_t sequence, uint64_t packed) {
  return hash_map_put(&usage->blocks, sequence,
                      (void *)packed);  // NOLINT(performance-no-int-to-ptr)
}

// The trie cannot be read by id. It does keep the stack that it was given last.
static bool keep_nodes(struct heap_usage *usage) {
  if (!usage->keeps_nodes) return true;
  if (!VECTOR_RESERVE(&usage->nodes, usage->trie.count)) return false;
  uint32_t parent = 0;
  VECTOR_EACH (step, &usage->trie.last) {
    usage->nodes.items[step->id - 1] = (struct heap_node){parent, step->frame};
    parent = step->id;
  }
  usage->nodes.count = usage->trie.count;
  return true;
}

static uint32_t find_site(struct heap_usage *usage, const uint32_t *frames, size_t depth) {
  bool is_new = false;
  uint32_t id = usage->trie.count < MAX_SITE_FRAMES
                    ? callstack_trie_add(&usage->trie, frames, depth, &is_new)
                    : 0;
  if (is_new && usage->sites.count < MAX_SITES && keep_nodes(usage) &&
      VECTOR_PUSH(&usage->sites, (struct heap_site){.node = id}))
    hash_map_put_id(&usage->site_numbers, id, usage->sites.count);
  return hash_map_get_id(&usage->site_numbers, id);
}

struct heap_site *heap_usage_allocate(struct heap_usage *usage, const uint32_t *frames,
                                      size_t depth, uint64_t sequence, uint64_t size,
                                      uint32_t thinning) {
  uint64_t number = find_site(usage, frames, depth);
  bool is_region = size == HEAP_SIZE_OF_REGION;
  bool is_thinned = thinning && size < MIN(usage->interval_bytes << thinning, UINT32_MAX);
  uint64_t packed = is_region    ? IS_REGION
                    : is_thinned ? IS_THINNED | (uint64_t)thinning << LEVEL_SHIFT | size
                                 : MIN(size, MAX_BYTES);
  if (!number || usage->blocks.count == MAX_LIVE_BLOCKS ||
      !put_block(usage, sequence, number << BYTES_BITS | packed))
    return NULL;
  struct heap_site *site = &usage->sites.items[number - 1];
  if (!is_region) grow(usage, count(usage, site, &site->allocated, packed).bytes);
  return site;
}

void heap_usage_resize(struct heap_usage *usage, uint64_t sequence, int64_t added_bytes) {
  uint64_t packed = (uintptr_t)hash_map_get(&usage->blocks, sequence), old = packed & MAX_BYTES;
  uint64_t size = MIN(old + added_bytes, MAX_BYTES), blocks = !old != !size;
  if (!(packed & IS_REGION) || !put_block(usage, sequence, packed - old + size)) return;
  struct heap_site *site = &usage->sites.items[(packed >> BYTES_BITS) - 1];
  add(usage, site, size > old ? &site->allocated : &site->freed,
      (struct heap_amount){MAX(size, old) - MIN(size, old), blocks, (double)blocks});
  usage->region_bytes += size - old;
  grow(usage, size - old);
}

void heap_usage_free(struct heap_usage *usage, uint64_t sequence, bool is_temporary) {
  uint64_t packed = (uintptr_t)hash_map_remove(&usage->blocks, sequence);
  if (!packed || packed & IS_REGION) return;  // A region has been resized to nothing.
  struct heap_site *site = &usage->sites.items[(packed >> BYTES_BITS) - 1];
  struct heap_amount freed = count(usage, site, &site->freed, packed);
  usage->live_bytes -= freed.bytes;
  if (is_temporary) site->temporary_blocks += freed.true_blocks;
}
