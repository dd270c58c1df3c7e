#include "src/profiling/source_maps/script_code.h"

#include <unistr.h>

#include "src/base/text.h"

static struct script_code part_of(const struct script_code *code, size_t start, size_t end) {
  return (struct script_code){code->bytes + (start << code->is_two_byte), end - start,
                              code->is_two_byte};
}

static bool is_any_of(uint16_t unit, const char *characters) {
  return unit && unit < 0x80 && strchr(characters, unit);
}

static bool has_at(const struct script_code *code, size_t at, const char *text) {
  for (; *text; text++, at++)
    if (at >= code->length || script_code_at(code, at) != *text) return false;
  return true;
}

static size_t skip_any_of(const struct script_code *code, size_t at, const char *characters) {
  while (at < code->length && is_any_of(script_code_at(code, at), characters)) at++;
  return at;
}

// A quote shows that the comment is only the end of a string.
static struct script_code find_url_in_line(const struct script_code *line) {
  static const char key[] = " sourceMappingURL=";
  size_t end = line->length;
  while (end && is_any_of(script_code_at(line, end - 1), " \t")) end--;
  size_t space = end - (end > 0);
  while (space && !is_any_of(script_code_at(line, space), " \t\"'`")) space--;
  if (space < 3 || !has_at(line, space, key) ||
      !(has_at(line, space - 3, "//#") || has_at(line, space - 3, "//@")))
    return (struct script_code){0};
  return part_of(line, space + strlen(key), end);
}

// Other comments may follow, and so may the brackets of a function in which a loader wraps the
// code.
struct script_code script_code_find_map_url(const struct script_code *code) {
  for (size_t end = code->length, start; end; end = start - (start > 0)) {
    for (start = end; start && !script_code_is_line_end(script_code_at(code, start - 1));) start--;
    struct script_code line = part_of(code, start, end), url = find_url_in_line(&line);
    if (url.length) return url;
    size_t rest = skip_any_of(&line, 0, " \t});");
    if (rest < line.length && !has_at(&line, rest, "//")) break;
  }
  return (struct script_code){0};
}

bool script_code_is_data_url(const struct script_code *url) { return has_at(url, 0, "data:"); }

static ucs4_t take_character(const struct script_code *code, size_t *index) {
  uint16_t units[] = {script_code_at(code, *index),
                      *index + 1 < code->length ? script_code_at(code, *index + 1) : 0};
  ucs4_t character;
  *index += u16_mbtouc(&character, units, COUNT_OF(units));
  return character;
}

void script_code_append(const struct script_code *code, struct buffer *text) {
  for (size_t i = 0; i < code->length;) text_append_character(text, take_character(code, &i));
}

// Some loaders keep a byte order mark, and others drop it.
bool script_code_equals_file(const struct script_code *code, const struct buffer *file) {
  size_t mark_bytes = strlen(TEXT_BYTE_ORDER_MARK);
  bool has_mark = file->size >= mark_bytes && !memcmp(file->data, TEXT_BYTE_ORDER_MARK, mark_bytes);
  size_t at = has_mark ? mark_bytes : 0;
  size_t index = script_code_has_mark(code);
  while (at < file->size && index < code->length) {
    ucs4_t character;
    at += u8_mbtouc(&character, file->data + at, file->size - at);
    if (character != take_character(code, &index)) return false;
  }
  return at == file->size && index == code->length;
}
