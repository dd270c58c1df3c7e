#include "src/base/vector.h"

#include <string.h>

#include "src/base/pages.h"

bool vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size) {
  size_t grown = MAX(MAX(wanted, 4), *capacity + *capacity / 2);
  char *moved;
  memcpy(&moved, items, sizeof moved);
  moved = reallocarray(moved, grown, item_size);
  if (!moved) return false;
  char *room = moved + *capacity * item_size;
  size_t room_bytes = (grown - *capacity) * item_size;
  pages_prepare_writes(room, room_bytes);
  memset(room, 0, room_bytes);
  memcpy(items, &moved, sizeof moved);
  *capacity = grown;
  return true;
}

void vector_shrink(void *items, size_t *capacity, size_t count, size_t item_size) {
  char *moved;
  memcpy(&moved, items, sizeof moved);
  if (!count || !(moved = realloc(moved, count * item_size))) return;
  memcpy(items, &moved, sizeof moved);
  *capacity = count;
}
