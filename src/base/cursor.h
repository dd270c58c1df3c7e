// A checked reader of binary input, in the machine's byte order. A read past the end yields zeros
// and sets `failed`, which stays set, so a parser checks once at its end.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
  const uint8_t *at;
  size_t left;
  bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size) {
  return (struct cursor){.at = data, .left = size};
}

// Returns the next `size` bytes in place, or null.
static inline const void *cursor_take(struct cursor *cursor, uint64_t size) {
  if (size > cursor->left || cursor->failed) {
    cursor->failed = true;
    return NULL;
  }
  const uint8_t *taken = cursor->at;
  cursor->at += size;
  cursor->left -= size;
  return taken;
}

// A cursor at `offset` in the data, which has failed if that is past the end.
static inline struct cursor cursor_at(const void *data, size_t size, uint64_t offset) {
  struct cursor cursor = cursor_over(data, size);
  cursor_take(&cursor, offset);
  return cursor;
}

static inline const void *cursor_take_array(struct cursor *cursor, uint64_t count, size_t size) {
  uint64_t bytes;
  return cursor_take(cursor, __builtin_mul_overflow(count, size, &bytes) ? UINT64_MAX : bytes);
}

static inline bool cursor_read(struct cursor *cursor, void *out, size_t size) {
  const void *bytes = cursor_take(cursor, size);
  if (bytes) {
    memcpy(out, bytes, size);
  } else {
    memset(out, 0, size);
  }
  return bytes;
}

#define CURSOR_READER(name, type)                  \
  static inline type name(struct cursor *cursor) { \
    type value;                                    \
    cursor_read(cursor, &value, sizeof value);     \
    return value;                                  \
  }
CURSOR_READER(cursor_u8, uint8_t)
CURSOR_READER(cursor_u16, uint16_t)
CURSOR_READER(cursor_u32, uint32_t)
CURSOR_READER(cursor_u64, uint64_t)

// Reads a protobuf varint, which is also DWARF's unsigned LEB128.
static inline uint64_t cursor_varint(struct cursor *cursor) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && cursor->left && !cursor->failed; shift += 7) {
    uint8_t byte = *cursor->at++;  // NOLINT(*NullDereference): only an empty cursor is null.
    cursor->left--;
    value |= (uint64_t)(byte & 0x7f) << shift;
    if (!(byte & 0x80)) return value;
  }
  cursor->failed = true;
  return 0;
}

// Returns a terminated string in place, or an empty one on failure.
static inline const char *cursor_string(struct cursor *cursor) {
  size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
  const char *text = cursor_take(cursor, length + 1);
  return text ? text : "";
}
