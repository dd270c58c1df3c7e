// The lines of a text file, however an editor or a shell has saved it: as UTF-8, or as UTF-16 with
// a byte order mark, and with any kind of line end. The caller sets `input`, and zeroes the rest.
#pragma once

#include "src/base/cursor.h"
#include "src/report/read/input_file.h"

#define MAX_LINE_BYTES (16 * MIB)

struct text_lines {
  struct input_file *input;
  uint64_t number;     // Of the last line, from one.
  bool is_unfinished;  // Whether that line had no end.
  bool is_too_long;
  struct buffer text;  // UTF-8.
  size_t start;        // Of the next line in that.
  enum { TEXT_UNKNOWN, TEXT_UTF8, TEXT_UTF16_LITTLE, TEXT_UTF16_BIG } encoding;
};

// Whether a file that starts with these bytes is text.
bool text_lines_are_text(struct cursor start);

// The caller may change the line, which has no blanks at its end. Null after the last.
char *text_lines_next(struct text_lines *lines);

// After the last line: whether all were read. Warns of a compressed file that is cut off.
bool text_lines_check(const struct text_lines *lines, struct error *error);

void text_lines_deinit(struct text_lines *lines);
#define AUTO_TEXT_LINES __attribute__((cleanup(text_lines_deinit)))

// Empty lines count too. A function's name may start with the same sign, but with no blank after
// it.
static inline bool text_lines_is_comment(const char *line) {
  return !*line || (*line == '#' && strchr(" \t#", line[1]));
}
