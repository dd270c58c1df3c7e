// Growing bytes. All zeros is an empty buffer. When memory runs out, appending does nothing and
// sets `failed` until the next clear, so a writer checks once at its end.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "src/base/macros.h"

struct buffer {
  uint8_t *data;
  size_t size;
  size_t capacity;
  bool failed;
};

void buffer_deinit(struct buffer *buffer);
#define AUTO_BUFFER __attribute__((cleanup(buffer_deinit)))

uint8_t *buffer_grow(struct buffer *buffer, size_t extra);

// Returns room for `extra` bytes at the end, or null. The caller adds what it fills to `size`.
static inline uint8_t *buffer_room(struct buffer *buffer, size_t extra) {
  if (UNLIKELY(extra >= buffer->capacity - buffer->size)) return buffer_grow(buffer, extra);
  return buffer->data + buffer->size;
}

static inline bool buffer_append(struct buffer *buffer, const void *data, size_t size) {
  uint8_t *room = buffer_room(buffer, size);
  if (!room) return false;
  if (size) memcpy(room, data, size);
  buffer->size += size;
  return true;
}

// Appends a string with its terminator.
static inline bool buffer_append_string(struct buffer *buffer, const char *text) {
  return buffer_append(buffer, text, strlen(text) + 1);
}

static inline bool buffer_equals(const struct buffer *left, const struct buffer *right) {
  return left->size == right->size && (!left->size || !memcmp(left->data, right->data, left->size));
}

static inline void buffer_clear(struct buffer *buffer) {
  buffer->size = 0;
  buffer->failed = false;
}

// Removes bytes from the front.
void buffer_consume(struct buffer *buffer, size_t size);

// Replaces the contents with a string, whose terminator is outside `size`. Returns that string, or
// an empty one when out of memory. No argument may point into the buffer.
PRINTF_LIKE(2) const char *buffer_format(struct buffer *buffer, const char *format, ...);

// The same, but it appends to the contents.
PRINTF_LIKE(2) const char *buffer_append_format(struct buffer *buffer, const char *format, ...);
