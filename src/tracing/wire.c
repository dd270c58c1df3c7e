#include "src/tracing/wire.h"

bool wire_pack(struct buffer *out, const ProtobufCMessage *message) {
  uint8_t *room = buffer_room(out, protobuf_c_message_get_packed_size(message));
  if (room) out->size += protobuf_c_message_pack(message, room);
  return room;
}

void wire_free_at(void *message_pointer) {
  ProtobufCMessage *message;
  memcpy(&message, message_pointer, sizeof(void *));
  protobuf_c_message_free_unpacked(message, NULL);
}

void wire_end_long(struct buffer *out, size_t start) {
  uint8_t length[WIRE_MAX_VARINT_BYTES];
  size_t size = out->size - start, length_bytes = wire_put_varint(length, size) - length;
  if (!buffer_room(out, length_bytes)) return;
  memmove(out->data + start - 1 + length_bytes, out->data + start, size);
  memcpy(out->data + start - 1, length, length_bytes);
  out->size += length_bytes - 1;
}

void wire_packed(struct buffer *out, uint32_t field, const uint32_t *numbers, size_t count) {
  size_t start = wire_begin(out, field);
  uint8_t *end = buffer_room(out, count * WIRE_MAX_VARINT_BYTES);
  if (!end) return;
  for (size_t i = 0; i < count; i++) end = wire_put_varint(end, numbers[i]);
  out->size = end - out->data;
  wire_end(out, start);
}
