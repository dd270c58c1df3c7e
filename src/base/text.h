// Names from a profiled program may hold any bytes. These functions make them text, whatever the
// locale is.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "src/base/buffer.h"

#define TEXT_BYTE_ORDER_MARK "\xef\xbb\xbf"  // Some editors start a file with it.

// Whether all the bytes are printable ASCII, which none of the functions below change.
bool text_is_plain(const void *bytes, size_t size);

// Returns UTF-8 in which each byte that was not UTF-8 reads \xNN; null when out of memory.
// The caller frees it.
char *text_from_bytes(const char *bytes);

// The same, with controls, direction marks and invisible characters escaped too.
char *text_for_terminal(const char *bytes);

// Prints the bytes as text_for_terminal has them, between two texts of our own.
void text_print(FILE *out, const char *before, const char *bytes, const char *after);

// Prints a text of our own, and the bytes as a JSON string that is inert inside a script element.
void text_print_json(FILE *out, const char *before, const char *bytes);

// Appends a code point as UTF-8. Zero, and a number that is no character, become U+FFFD.
void text_append_character(struct buffer *text, uint32_t character);

// Parses a decimal number that is the whole string, but for a final newline.
bool text_to_number(const char *text, uint64_t *number);

static inline bool text_starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline const char *text_last_path_part(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}
