#include "src/base/buffer.h"

#include <stdio.h>

void buffer_deinit(struct buffer *buffer) {
  free(buffer->data);
  *buffer = (struct buffer){0};
}

uint8_t *buffer_grow(struct buffer *buffer, size_t extra) {
  size_t capacity = MAX(buffer->size + extra + 64, 2 * buffer->capacity);
  uint8_t *data = extra < SIZE_MAX / 4 ? realloc(buffer->data, capacity) : NULL;
  if (!data) {
    buffer->failed = true;
    return NULL;
  }
  buffer->data = data;
  buffer->capacity = capacity;
  return data + buffer->size;
}

void buffer_consume(struct buffer *buffer, size_t size) {
  if (!size) return;
  buffer->size -= size;
  memmove(buffer->data, buffer->data + size, buffer->size);
}

const char *buffer_format(struct buffer *buffer, const char *format, ...) {
  char *text;
  int length = CALL_WITH_FORMAT(vasprintf, &text);
  buffer_deinit(buffer);
  buffer->failed = length < 0;
  if (buffer->failed) return "";
  *buffer = (struct buffer){(uint8_t *)text, length, length + (size_t)1, false};
  return text;
}

const char *buffer_append_format(struct buffer *buffer, const char *format, ...) {
  char *text;
  if (CALL_WITH_FORMAT(vasprintf, &text) < 0) {
    buffer->failed = true;
    return "";
  }
  if (buffer_append_string(buffer, text)) buffer->size--;
  free(text);
  return buffer->failed ? "" : (const char *)buffer->data;
}
