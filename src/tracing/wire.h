// Protobuf encoding into a buffer. protobuf-c packs every message but the few written for each
// sample, where its walk over the descriptors would cost more than the unwinding
// (docs/performance.md). For those, these functions write fields straight to the wire.
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "src/base/buffer.h"

enum {
  WIRE_VARINT = 0,
  WIRE_FIXED64 = 1,
  WIRE_BYTES = 2,
  WIRE_FIXED32 = 5,
  WIRE_MAX_VARINT_BYTES = 10,
  WIRE_MAX_FIELD_BYTES = 13,  // A tag below 2^21, and a varint.
};

// Appends the fields of a message.
bool wire_pack(struct buffer *out, const ProtobufCMessage *message);

// Frees an unpacked message when its variable goes out of scope.
void wire_free_at(void *message_pointer);
#define AUTO_MESSAGE __attribute__((cleanup(wire_free_at)))

// Sets an optional number of a protobuf-c message.
#define WIRE_SET(message, field, value) ((message).has_##field = true, (message).field = (value))

// The `put` functions write where the caller has made room, and return the new end.
static inline uint8_t *wire_put_varint(uint8_t *out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = (uint8_t)(value | 0x80);
  *out++ = (uint8_t)value;
  return out;
}

static inline uint8_t *wire_put_number(uint8_t *out, uint32_t field, uint64_t value) {
  return wire_put_varint(wire_put_varint(out, field << 3 | WIRE_VARINT), value);
}

// What comes before the bytes of a field.
static inline uint8_t *wire_put_header(uint8_t *out, uint32_t field, size_t size) {
  return wire_put_varint(wire_put_varint(out, field << 3 | WIRE_BYTES), size);
}

static inline void wire_number(struct buffer *out, uint32_t field, uint64_t value) {
  uint8_t *room = buffer_room(out, WIRE_MAX_FIELD_BYTES);
  if (room) out->size = wire_put_number(room, field, value) - out->data;
}

static inline void wire_bytes(struct buffer *out, uint32_t field, const void *data, size_t size) {
  uint8_t *room = buffer_room(out, WIRE_MAX_FIELD_BYTES);
  if (!room) return;
  out->size = wire_put_header(room, field, size) - out->data;
  buffer_append(out, data, size);
}

// Opens a nested message, with one byte for its length. Pass the result to wire_end.
static inline size_t wire_begin(struct buffer *out, uint32_t field) {
  wire_bytes(out, field, NULL, 0);
  return out->size;
}

// A repeated field of numbers.
void wire_packed(struct buffer *out, uint32_t field, const uint32_t *numbers, size_t count);

void wire_end_long(struct buffer *out, size_t start);

static inline void wire_end(struct buffer *out, size_t start) {
  if (UNLIKELY(out->failed)) return;
  if (out->size - start < 0x80) {
    // NOLINTNEXTLINE(*NullDereference): a buffer with no data has failed.
    out->data[start - 1] = (uint8_t)(out->size - start);
  } else {
    wire_end_long(out, start);
  }
}
