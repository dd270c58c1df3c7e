// Memory for many small things that are all freed at once. All zeros is an empty arena.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct arena {
  struct arena_chunk *newest;
  uint8_t *room;  // In that chunk.
  size_t room_bytes;
  size_t total_bytes;
};

// Aligned for a word, and not cleared. Null when out of memory.
void *arena_take(struct arena *arena, size_t bytes);
void arena_deinit(struct arena *arena);
