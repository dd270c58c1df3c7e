// Function names by address, in a form that can be copied between processes.
#pragma once

#include <stdint.h>

#include "src/base/buffer.h"
#include "src/base/vector.h"

struct symbol {
  uint64_t start;
  uint32_t size;
  uint32_t name;  // An offset among the names.
};

enum frame_size_kind {
  FRAME_SIZE_PLAIN,
  FRAME_SIZE_ROOT,  // The function starts a stack, or leaves it for good.
  // From this one to 15, only the runtime's reader can take the step.
  FRAME_SIZE_OF_RUNTIME,
};

enum { MAX_PUSHED_BYTES = (1 << 28) - 1 };

// Code over which the size of the frame stays the same, by a runtime's own table of functions.
struct frame_size {
  uint64_t start;
  uint32_t size;
  uint32_t pushed_bytes : 28;  // Since the function was called.
  uint32_t kind : 4;
};

// The functions below serve for any array of 16-byte items that begin with these two fields, as a
// symbol does.
struct __attribute__((may_alias)) address_range {
  uint64_t start;
  uint32_t size;
};

// Sorts items of any size that begin with a start, and keeps the order of equals. Out of memory, it
// returns false. A large program's tables take qsort longer than all its samples at a low rate.
bool ranges_sort(void *items, size_t count, size_t item_bytes);
#define SORT_BY_START(vector) \
  ranges_sort((vector)->items, (vector)->count, VECTOR_ITEM_SIZE(vector))
// How many of the sorted ranges start at or before the address.
size_t ranges_count_up_to(const void *ranges, size_t count, uint64_t address);
// The innermost of the sorted ranges that holds the address, or null.
const void *ranges_find(const void *ranges, size_t count, uint64_t address);
// The same, where all the ranges start at or before the address.
const void *ranges_find_among_last(const void *ranges, size_t count, uint64_t address);

struct source_line {
  const char *function;  // Mangled. Empty if unknown, as is the file.
  const char *folder;    // What a relative file is relative to.
  const char *file;
  uint32_t line;
  uint32_t start_line;  // Where the function begins. Zero if unknown.
};

enum { MAX_INLINE_DEPTH = 64 };

// The line's file, joined to its folder in `scratch` if need be.
const char *source_line_path(const struct source_line *line, struct buffer *scratch);
