// A source map in the form in which the helper returns it: sorted rows, and the paths of its
// sources. The bytes are a count of rows in 32 bits, the rows, and the terminated paths.
#pragma once

#include "src/base/buffer.h"

// Both count from zero. Columns are in UTF-16 units.
struct text_position {
  uint32_t line, column;
};

static inline int text_position_compare(struct text_position left, struct text_position right) {
  uint64_t first = (uint64_t)left.line << 32 | left.column;
  uint64_t second = (uint64_t)right.line << 32 | right.column;
  return (first > second) - (first < second);
}

#define POSITION_NO_SOURCE UINT32_MAX

// It holds up to the next row, or to the end of its line.
struct position_row {
  struct text_position generated, original;
  uint32_t path;  // An offset among the paths, or POSITION_NO_SOURCE.
};

// It points into the bytes. All zeros is an empty one.
struct position_table {
  const struct position_row *rows;
  size_t row_count;
  const char *paths;
  size_t path_bytes;
};

// Leaves the table empty if the bytes are not one.
bool position_table_init(struct position_table *table, const struct buffer *bytes);

struct original_position {
  const char *path;  // Null if the map gives none.
  struct text_position position;
};

struct original_position position_table_find(const struct position_table *table,
                                             struct text_position generated);

bool position_table_has_path(const struct position_table *table, const char *path);
