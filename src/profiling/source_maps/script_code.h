// The text of a script as its process holds it, in Latin-1 or UTF-16.
#pragma once

#include "src/base/buffer.h"

struct script_code {
  const uint8_t *bytes;
  size_t length;  // In units.
  bool is_two_byte;
};

static inline size_t script_code_bytes(const struct script_code *code) {
  return code->length << code->is_two_byte;
}

static inline uint16_t script_code_at(const struct script_code *code, size_t index) {
  if (!code->is_two_byte) return code->bytes[index];
  return code->bytes[2 * index] | code->bytes[2 * index + 1] << 8;
}

// Whether it starts with a byte order mark.
static inline bool script_code_has_mark(const struct script_code *code) {
  return code->length && script_code_at(code, 0) == 0xfeff;
}

static inline bool script_code_is_line_end(uint16_t unit) {
  return unit == '\n' || unit == '\r' || unit == 0x2028 || unit == 0x2029;
}

// The URL of the comment "//# sourceMappingURL=" that ends the code, as a part of the code. Empty
// if there is none.
struct script_code script_code_find_map_url(const struct script_code *code);

bool script_code_is_data_url(const struct script_code *url);

// Appends the code as UTF-8.
void script_code_append(const struct script_code *code, struct buffer *text);

// Whether a file with these bytes reads as this code.
bool script_code_equals_file(const struct script_code *code, const struct buffer *file);
