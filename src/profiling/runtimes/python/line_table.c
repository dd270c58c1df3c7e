#include "src/profiling/runtimes/python/line_table.h"

// Before 3.10: pairs of steps, in bytes and in lines, each to where the next line starts.
static int64_t line_in_steps(struct cursor table, int64_t line, int64_t offset) {
  while (table.left >= 2 && (offset -= cursor_u8(&table)) >= 0) line += (int8_t)cursor_u8(&table);
  return line;
}

// In 3.10: pairs of a range's length, and the step to its line.
static int64_t line_in_ranges(struct cursor table, int64_t line, int64_t offset) {
  enum { NO_LINE = -128 };
  while (table.left >= 2) {
    offset -= cursor_u8(&table);
    int8_t step = (int8_t)cursor_u8(&table);
    if (step != NO_LINE) line += step;
    if (offset < 0) return step == NO_LINE ? 0 : line;
  }
  return 0;
}

// Six bits a byte, the lowest first, with the sign in the lowest of all.
static int64_t read_step(struct cursor table) {
  uint64_t bits = 0;
  for (unsigned shift = 0, byte = 64; (byte & 64) && shift < 36; shift += 6) {
    byte = cursor_u8(&table);
    bits |= (uint64_t)(byte & 63) << shift;
  }
  return bits & 1 ? -(int64_t)(bits >> 1) : (int64_t)(bits >> 1);
}

// From 3.11: only an entry's first byte has the top bit. It gives a form, and a length in units of
// two bytes.
static int64_t line_in_entries(struct cursor table, int64_t line, int64_t offset) {
  enum { SAME_LINE = 10, TWO_LINES_ON = 12, NO_LINE = 15 };
  while (table.left) {
    uint8_t head = cursor_u8(&table), form = head >> 3 & 15;
    if (!(head & 128)) continue;
    if (form >= SAME_LINE && form != NO_LINE)
      line += form <= TWO_LINES_ON ? form - SAME_LINE : read_step(table);
    offset -= 2 * (int64_t)(head % 8 + 1);
    if (offset < 0) return form == NO_LINE ? 0 : line;
  }
  return 0;
}

uint32_t python_line_at(struct cursor table, uint32_t minor, int32_t first_line, int32_t offset) {
  int64_t line = offset < 0    ? first_line
                 : minor < 10  ? line_in_steps(table, first_line, offset)
                 : minor == 10 ? line_in_ranges(table, first_line, offset)
                               : line_in_entries(table, first_line, offset);
  return line > 0 && line <= INT32_MAX ? line : 0;
}
