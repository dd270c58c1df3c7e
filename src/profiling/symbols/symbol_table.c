#include "src/profiling/symbols/symbol_table.h"

enum { MAX_NESTED = 8 };

int ranges_compare(const void *left, const void *right) {
  const struct address_range *a = left, *b = right;
  return COMPARE(a->start, b->start);
}

size_t ranges_count_up_to(const void *ranges, size_t count, uint64_t address) {
  size_t low = 0, high = count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (((const struct address_range *)ranges)[middle].start <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

const void *ranges_find(const void *ranges, size_t count, uint64_t address) {
  size_t index = ranges_count_up_to(ranges, count, address);
  for (int tries = 0; index-- && tries < MAX_NESTED; tries++) {
    const struct address_range *range = (const struct address_range *)ranges + index;
    if (address - range->start < range->size) return range;
  }
  return NULL;
}

const char *source_line_path(const struct source_line *line, struct buffer *scratch) {
  // libdw has joined the two already if the folder is relative.
  if (!*line->file || *line->file == '/' || *line->folder != '/') return line->file;
  return buffer_format(scratch, "%s/%s", line->folder, line->file);
}
