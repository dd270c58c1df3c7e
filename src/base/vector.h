// A growing array of any type. All zeros is an empty vector. Growth may move the items.
// The macros evaluate the vector more than once.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "src/base/macros.h"

#define VECTOR(type) \
  struct {           \
    type *items;     \
    size_t count;    \
    size_t capacity; \
  }

bool vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);
void vector_shrink(void *items, size_t *capacity, size_t count, size_t item_size);

#define VECTOR_ITEM_SIZE(vector) sizeof(__typeof__(*(vector)->items))

// Makes room for `wanted` items in all. The room is zeroed when first made.
#define VECTOR_RESERVE(vector, wanted) \
  ((wanted) <= (vector)->capacity ||   \
   vector_grow(&(vector)->items, &(vector)->capacity, (wanted), VECTOR_ITEM_SIZE(vector)))

// Gives back the room past its items.
#define VECTOR_SHRINK(vector) \
  vector_shrink(&(vector)->items, &(vector)->capacity, (vector)->count, VECTOR_ITEM_SIZE(vector))

// Appends a value. False when out of memory.
#define VECTOR_PUSH(vector, ...)                  \
  (VECTOR_RESERVE(vector, (vector)->count + 1) && \
   ((vector)->items[(vector)->count] = (__VA_ARGS__), ++(vector)->count))

#define VECTOR_EACH(item, vector)                              \
  for (__typeof__ (&*(vector)->items)(item) = (vector)->items; \
       (item) && (item) != (vector)->items + (vector)->count; (item)++)

#define VECTOR_SORT(vector, compare)                                                            \
  ((vector)->count ? qsort((vector)->items, (vector)->count, VECTOR_ITEM_SIZE(vector), compare) \
                   : (void)0)

#define VECTOR_FREE(vector) \
  (free((vector)->items), (vector)->items = NULL, (vector)->count = (vector)->capacity = 0)

// Frees a vector when its block ends. The items are its first member.
#define AUTO_VECTOR AUTO_FREE

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

// For a vector of addresses, or of other 64-bit numbers.
static inline int vector_compare_words(const void *left, const void *right) {
  return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}
