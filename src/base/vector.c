#include "src/base/vector.h"

#include <string.h>

bool vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size) {
  size_t grown = MAX(MAX(wanted, 4), *capacity + *capacity / 2);
  char *moved;
  memcpy(&moved, items, sizeof moved);
  moved = reallocarray(moved, grown, item_size);
  if (!moved) return false;
  memset(moved + *capacity * item_size, 0, (grown - *capacity) * item_size);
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
