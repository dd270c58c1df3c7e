#include "src/base/arena.h"

#include <stdlib.h>

#include "src/base/macros.h"
#include "src/base/pages.h"

#ifdef SANITIZED
#define MAX_SPARE_BYTES 0  // Then each thing has a chunk of its own, whose bounds are checked.
#else
#define MAX_SPARE_BYTES (256 * KIB)
#endif

struct arena_chunk {
  struct arena_chunk *older;
  uint8_t bytes[];
};

void *arena_take(struct arena *arena, size_t bytes) {
  bytes = roundup(bytes, sizeof(uint64_t));
  if (!arena->newest || bytes > arena->room_bytes) {
    size_t spare_bytes = arena->total_bytes / 2;
    size_t chunk_bytes = bytes + (spare_bytes > MAX_SPARE_BYTES ? MAX_SPARE_BYTES : spare_bytes);
    struct arena_chunk *chunk = malloc(sizeof *chunk + chunk_bytes);
    if (!chunk) return NULL;
    pages_prepare_writes(chunk, chunk_bytes);
    chunk->older = arena->newest;
    *arena = (struct arena){chunk, chunk->bytes, chunk_bytes, arena->total_bytes + chunk_bytes};
  }
  arena->room += bytes;
  arena->room_bytes -= bytes;
  return arena->room - bytes;
}

void arena_deinit(struct arena *arena) {
  for (struct arena_chunk *older; arena->newest; arena->newest = older) {
    older = arena->newest->older;
    free(arena->newest);
  }
  *arena = (struct arena){0};
}
