#include "src/report/import/text_lines.h"

#include <unistr.h>

#include "src/base/log.h"
#include "src/base/text.h"

enum { LITTLE_MARK = 0xfffe, BIG_MARK = 0xfeff };

static int first_unit(struct cursor bytes) {
  return bytes.left < 2 ? 0 : bytes.at[0] << 8 | bytes.at[1];
}

bool text_lines_are_text(struct cursor start) {
  enum { CHECKED_BYTES = 256 };
  if (first_unit(start) == LITTLE_MARK || first_unit(start) == BIG_MARK) return true;
  // A thread's name may hold a control, and a message of protobuf holds many.
  size_t controls = 0, count = MIN(start.left, CHECKED_BYTES);
  for (size_t i = 0; i < count; i++) {
    if (!start.at[i]) return false;
    controls += start.at[i] < ' ' && !strchr("\t\n\r", start.at[i]);
  }
  return !controls || (*start.at != '\n' && controls < count / 16);
}

static void find_encoding(struct text_lines *lines) {
  struct buffer *bytes = &lines->input->pending;
  int mark = first_unit(cursor_over(bytes->data, bytes->size));
  size_t length = strlen(TEXT_BYTE_ORDER_MARK);
  lines->encoding = mark == LITTLE_MARK ? TEXT_UTF16_LITTLE
                    : mark == BIG_MARK  ? TEXT_UTF16_BIG
                                        : TEXT_UTF8;
  if (lines->encoding != TEXT_UTF8) {
    buffer_consume(bytes, 2);
  } else if (bytes->size >= length && !memcmp(bytes->data, TEXT_BYTE_ORDER_MARK, length)) {
    buffer_consume(bytes, length);
  }
}

// Returns how many bytes it has used. Half of a pair waits for the other.
static size_t append_utf16(struct text_lines *lines, const struct buffer *bytes) {
  size_t used = 0, high = lines->encoding == TEXT_UTF16_LITTLE;
  while (used + (lines->input->has_ended ? 2 : 4) <= bytes->size) {
    uint16_t units[2] = {0};
    size_t count = MIN((bytes->size - used) / 2, 2);
    for (size_t i = 0; i < count; i++)
      units[i] = bytes->data[used + 2 * i + high] << 8 | bytes->data[used + 2 * i + !high];
    ucs4_t character;
    used += 2 * (size_t)u16_mbtouc(&character, units, count);
    text_append_character(&lines->text, character);
  }
  return used;
}

static bool read_more(struct text_lines *lines) {
  struct buffer *bytes = &lines->input->pending;
  if (!lines->encoding) find_encoding(lines);
  buffer_consume(&lines->text, lines->start);
  lines->start = 0;
  size_t before = lines->text.size;
  if (bytes->size < 4) input_file_read_more(lines->input);
  if (lines->encoding == TEXT_UTF8) buffer_append(&lines->text, bytes->data, bytes->size);
  buffer_consume(bytes, lines->encoding == TEXT_UTF8 ? bytes->size : append_utf16(lines, bytes));
  uint8_t *end = buffer_room(&lines->text, 1);
  if (end) *end = '\0';
  return end && lines->text.size > before;
}

// Null if the text so far has no whole line. The byte after a carriage return may be a line feed.
static char *find_end(const struct text_lines *lines) {
  char *text = (char *)lines->text.data, *limit = text ? text + lines->text.size : NULL;
  for (char *at = text ? text + lines->start : NULL; at < limit; at++) {
    at += strcspn(at, "\r\n");
    if (*at == '\n' || (*at == '\r' && at + 1 < limit)) return at;
  }
  return NULL;
}

char *text_lines_next(struct text_lines *lines) {
  char *end;
  while (!(end = find_end(lines))) {
    lines->is_too_long = lines->text.size - lines->start > MAX_LINE_BYTES;
    if (lines->is_too_long) return NULL;
    if (read_more(lines)) continue;
    if (lines->text.failed || lines->start == lines->text.size) return NULL;
    end = (char *)lines->text.data + lines->text.size;
    break;
  }
  char *text = (char *)lines->text.data, *line = text + lines->start;
  lines->number++;
  lines->is_unfinished = !*end && end[-1] != '\r';
  lines->start = end - text + (*end != '\0') + (*end == '\r' && end[1] == '\n');
  while (end > line && strchr(" \t\r\x1a", end[-1])) end--;
  *end = '\0';
  // Files that were joined each have their mark.
  return line + (text_starts_with(line, TEXT_BYTE_ORDER_MARK) ? strlen(TEXT_BYTE_ORDER_MARK) : 0);
}

bool text_lines_check(const struct text_lines *lines, struct error *error) {
  const char *name = lines->input->name;
  if (lines->text.failed) return error_out_of_memory(error);
  if (lines->is_too_long)
    return error_set(error, "line %llu of %s is over 16 MiB; have its profiler keep fewer frames",
                     (unsigned long long)lines->number + 1, name);
  if (lines->input->is_cut_off) log_line("warning: %s is cut off; using its first part", name);
  return true;
}

void text_lines_deinit(struct text_lines *lines) { buffer_deinit(&lines->text); }
