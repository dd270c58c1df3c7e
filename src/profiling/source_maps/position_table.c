#include "src/profiling/source_maps/position_table.h"

#include "src/base/cursor.h"

bool position_table_init(struct position_table *table, const struct buffer *bytes) {
  struct cursor rest = cursor_over(bytes->data, bytes->size);
  uint32_t count = cursor_u32(&rest);
  const struct position_row *rows = cursor_take_array(&rest, count, sizeof *rows);
  *table = (struct position_table){0};
  if (!rows || (rest.left && rest.at[rest.left - 1])) return false;
  *table = (struct position_table){rows, count, (const char *)rest.at, rest.left};
  return true;
}

struct original_position position_table_find(const struct position_table *table,
                                             struct text_position generated) {
  size_t after = FIRST_INDEX_WHERE(i, table->row_count,
                                   text_position_compare(table->rows[i].generated, generated) > 0);
  const struct position_row *row = after ? &table->rows[after - 1] : NULL;
  if (!row || row->generated.line != generated.line || row->path >= table->path_bytes)
    return (struct original_position){0};
  // Some maps have only one row for each line, whose functions must still differ by their place.
  uint32_t column = row->original.column + (generated.column - row->generated.column);
  return (struct original_position){table->paths + row->path, {row->original.line, column}};
}

bool position_table_has_path(const struct position_table *table, const char *path) {
  for (size_t at = 0; at < table->path_bytes; at += strlen(table->paths + at) + 1)
    if (!strcmp(table->paths + at, path)) return true;
  return false;
}
