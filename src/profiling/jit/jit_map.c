#include "src/profiling/jit/jit_map.h"

#include <ctype.h>
#include <string.h>
#include "src/base/macros.h"

enum { MAX_NAME_BYTES = 1024 };
#define MAX_FUNCTION_BYTES (256 * MIB)

// The line's newline stops the conversion, if nothing else does.
static bool take_hex(const char **text, uint64_t *number) {
  char *end;
  if (!isxdigit((unsigned char)**text)) return false;
  *number = strtoull(*text, &end, 16);
  size_t blanks = strspn(end, " \t");
  *text = end + blanks;
  return blanks;
}

bool jit_map_next_line(struct cursor *text, struct jit_line *line) {
  const char *at = (const char *)text->at, *end = text->left ? memchr(at, '\n', text->left) : NULL;
  if (!end) return false;
  cursor_take(text, end + 1 - at);
  if (end > at && end[-1] == '\r') end--;
  uint64_t start, size;
  *line = (struct jit_line){.is_bad = at != end};
  if (take_hex(&at, &start) && take_hex(&at, &size) && size <= MAX_FUNCTION_BYTES &&
      start + size >= start) {
    *line = (struct jit_line){false, start, size, at, MIN(end - at, MAX_NAME_BYTES)};
  }
  return true;
}

void jit_map_find_sole_names(char *text, size_t size, const uint64_t *addresses, size_t count,
                             const char **names) {
  static const char contested[] = "";
  for (size_t i = 0; i < count; i++) names[i] = NULL;
  struct cursor rest = cursor_over(text, size);
  for (struct jit_line line; jit_map_next_line(&rest, &line);) {
    if (!line.size) continue;
    text[line.name - text + line.name_length] = '\0';
    for (size_t i = FIRST_INDEX_WHERE(at, count, addresses[at] >= line.start);
         i < count && addresses[i] - line.start < line.size; i++) {
      names[i] = !names[i] || !strcmp(names[i], line.name) ? line.name : contested;
    }
  }
  for (size_t i = 0; i < count; i++)
    if (names[i] && !*names[i]) names[i] = NULL;
}
