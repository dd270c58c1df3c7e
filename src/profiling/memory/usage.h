// What each stack of one process has allocated and freed, and which sampled blocks are live. Its
// memory grows with those stacks and blocks. It belongs to the loop thread, and starts as all
// zeros.
#pragma once

#include "src/base/hash_map.h"
#include "src/profiling/memory/callstack_trie.h"

// These limits bound what one process can make the daemon hold, at about 1 GiB each.
enum {
  MAX_LIVE_BLOCKS = 24 * 1000 * 1000,
  MAX_SITES = 8 * 1000 * 1000,
  MAX_SITE_FRAMES = 48 * 1000 * 1000
};

struct heap_amount {
  uint64_t bytes;      // An estimate for all blocks, sampled or not.
  uint64_t blocks;     // The sampled ones.
  double true_blocks;  // An estimate for all blocks.
};

// A stack that has allocated.
struct heap_site {
  uint64_t iid;  // Zero in a new site, for the caller to set.
  struct heap_amount allocated;
  struct heap_amount freed;
  double temporary_blocks;   // An estimate, of those freed before their thread allocated again.
  struct heap_amount saved;  // What was live at the peak whose number is `saved_peak`.
  uint64_t saved_peak;
  uint32_t node;     // Its innermost frame, as the id of a node of the trie.
  bool is_interned;  // For the user to set.
  bool has_changed;  // For the caller to clear.
};

struct heap_node {
  uint32_t parent;  // Zero for an outermost frame.
  uint32_t frame;
};

struct heap_usage {
  uint64_t interval_bytes;         // Set by the caller.
  bool keeps_nodes;                // Set by the user, if it will need to read the stacks back.
  VECTOR(struct heap_node) nodes;  // By the trie's id, less one.
  struct callstack_trie trie;
  struct hash_map site_numbers;  // From 1, by the trie's id.
  VECTOR(struct heap_site) sites;
  struct hash_map blocks;  // By sequence number. A value packs a site's number and the size.
  uint64_t live_bytes;
  uint64_t peak_bytes;
  uint64_t region_bytes;       // The part of the live bytes that is of regions.
  uint64_t peak_malloc_bytes;  // The most that the other part has been.
  uint64_t peak_number;        // Rises with each new peak.
};

void heap_usage_deinit(struct heap_usage *usage);

// The bytes that a sampled block stands for: its size over the chance that it was sampled.
uint64_t heap_usage_weigh(uint64_t size, uint64_t interval_bytes);

// Takes at least one frame, the outermost first, and a level as in client/thinning.h. The site
// lasts until the next call. Null past a limit, or when out of memory.
struct heap_site *heap_usage_allocate(struct heap_usage *usage, const uint32_t *frames,
                                      size_t depth, uint64_t sequence, uint64_t size,
                                      uint32_t thinning);

// A region starts as an allocation of this size. It counts as a block while a page of it is
// resident.
#define HEAP_SIZE_OF_REGION UINT64_MAX
void heap_usage_resize(struct heap_usage *usage, uint64_t sequence, int64_t added_bytes);

// A block that is not live is ignored.
void heap_usage_free(struct heap_usage *usage, uint64_t sequence, bool is_temporary);

// What a site held when the process held most.
struct heap_amount heap_usage_at_peak(const struct heap_usage *usage, const struct heap_site *site);
