#include "src/profiling/symbols/jit_map.h"

#include <ctype.h>
#include <string.h>

enum { MAX_NAME_BYTES = 1024 };
#define MAX_FUNCTION_BYTES (256 * MIB)
#define MAX_MAP_BYTES (256 * MIB)  // In memory, where a short line takes ten times its size.

// The line's newline stops the conversion, if nothing else does.
static bool take_hex(const char **text, uint64_t *number) {
  char *end;
  if (!isxdigit((unsigned char)**text)) return false;
  *number = strtoull(*text, &end, 16);
  size_t blanks = strspn(end, " \t");
  *text = end + blanks;
  return blanks;
}

static bool parse_line(struct range_map *map, const char *line, const char *end) {
  uint64_t start, size;
  if (end > line && end[-1] == '\r') end--;
  if (line == end) return true;
  if (!take_hex(&line, &start) || !take_hex(&line, &size) || size > MAX_FUNCTION_BYTES)
    return false;
  if (!size) return true;
  if (map->bytes > MAX_MAP_BYTES) range_map_remove(map, start, size);  // An old name must not stay.
  return map->bytes <= MAX_MAP_BYTES &&
         range_map_add(map, start, size, line, MIN(end - line, MAX_NAME_BYTES));
}

struct jit_map_progress jit_map_parse(struct range_map *map, const char *text, size_t size) {
  struct jit_map_progress progress = {0};
  for (const char *end; (end = memchr(text + progress.bytes, '\n', size - progress.bytes));) {
    progress.bad_lines += !parse_line(map, text + progress.bytes, end);
    progress.bytes = end + 1 - text;
  }
  return progress;
}
