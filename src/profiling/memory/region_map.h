// The anonymous memory that one process has mapped itself, and how much of it is resident. A region
// that is partly unmapped, moved or measured falls into pieces. All zeros is an empty map.
#pragma once

#include "src/base/hash_map.h"
#include "src/base/vector.h"
#include "src/profiling/memory/protocol.h"

struct region_piece {
  struct heap_region range;
  uint64_t sequence;  // Of the allocation that stands for its region.
  uint64_t resident_bytes;
};

struct region_change {
  uint64_t sequence;
  int64_t bytes;  // By how much its resident part has grown.
  bool is_gone;   // Whether the region has no piece left.
};

struct region_map {
  void *tree;  // Of tsearch.
  size_t count;
  struct hash_map piece_counts;          // By sequence number.
  VECTOR(struct region_change) changes;  // For the caller to take.
  bool is_out_of_memory;
};

void region_map_deinit(struct region_map *map);

void region_map_add(struct region_map *map, struct heap_region range, uint64_t sequence);
void region_map_remove(struct region_map *map, struct heap_region range);
void region_map_move(struct region_map *map, struct heap_region range, uint64_t start);
// It takes effect only if the range lies in one piece.
void region_map_set_resident(struct region_map *map, struct heap_region range, uint64_t bytes);
void region_map_set_piece(struct region_map *map, struct region_piece *piece, uint64_t bytes);

// In the order of their addresses. The caller frees the list, which is null when out of memory.
struct region_piece **region_map_list(const struct region_map *map);
