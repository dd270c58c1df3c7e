#include "src/profiling/symbols/symbol_table.h"

enum { MAX_NESTED = 8 };

static uint64_t start_of(const uint8_t *item) {
  return ((const struct address_range *)item)->start;
}

// A radix sort, over only the bits in which the starts differ.
bool ranges_sort(void *items, size_t count, size_t item_bytes) {
  enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };
  size_t bytes = count * item_bytes;
  uint8_t *from = items;
  uint64_t differences = 0;
  bool is_sorted = true;
  for (size_t at = item_bytes; at < bytes; at += item_bytes) {
    differences |= start_of(from + at) ^ start_of(from);
    is_sorted &= start_of(from + at) >= start_of(from + at - item_bytes);
  }
  if (is_sorted) return true;
  AUTO_FREE uint8_t *spare = malloc(bytes);
  if (!spare) return false;
  for (uint8_t *to = spare; differences;) {
    int shift = __builtin_ctzll(differences);
    differences &= ~((DIGITS - UINT64_C(1)) << shift);
    size_t places[DIGITS + 1] = {0};
    for (size_t at = 0; at < bytes; at += item_bytes)
      places[(start_of(from + at) >> shift) % DIGITS + 1] += item_bytes;
    for (size_t digit = 1; digit < DIGITS; digit++) places[digit] += places[digit - 1];
    for (size_t at = 0; at < bytes; at += item_bytes) {
      size_t *place = &places[(start_of(from + at) >> shift) % DIGITS];
      memcpy(to + *place, from + at, item_bytes);
      *place += item_bytes;
    }
    uint8_t *sorted = to;
    to = from;
    from = sorted;
  }
  if (from != items) memcpy(items, from, bytes);
  return true;
}

// A large table is seldom in the CPU's cache, so both places of the next step are fetched early.
size_t ranges_count_up_to(const void *ranges, size_t count, uint64_t address) {
  if (!count) return 0;
  const struct address_range *first = ranges, *at = first;
  for (size_t half; (half = count / 2); count -= half) {
    __builtin_prefetch(at + half / 2);
    __builtin_prefetch(at + half + half / 2);
    at += at[half].start <= address ? half : 0;
  }
  return at - first + (at->start <= address);
}

const void *ranges_find(const void *ranges, size_t count, uint64_t address) {
  return ranges_find_among_last(ranges, ranges_count_up_to(ranges, count, address), address);
}

const void *ranges_find_among_last(const void *ranges, size_t count, uint64_t address) {
  for (int tries = 0; count-- && tries < MAX_NESTED; tries++) {
    const struct address_range *range = (const struct address_range *)ranges + count;
    if (address - range->start < range->size) return range;
  }
  return NULL;
}

const char *source_line_path(const struct source_line *line, struct buffer *scratch) {
  // libdw has joined the two already if the folder is relative.
  if (!*line->file || *line->file == '/' || *line->folder != '/') return line->file;
  return buffer_format(scratch, "%s/%s", line->folder, line->file);
}
