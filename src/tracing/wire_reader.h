// Walks the fields of an encoded message in place. Reading a trace needs this: protobuf-c
// allocates for each message and each repeated number, and a trace has tens of millions.
#pragma once

#include "src/base/cursor.h"
#include "src/tracing/wire.h"

struct wire_field {
  uint32_t number;
  uint64_t value;       // Zero for a field of bytes.
  struct cursor bytes;  // For a number, `bytes.at` is null.
};

// As cursor_varint. Away from the end it needs no check for each byte.
__attribute__((always_inline)) static inline uint64_t wire_take_varint(struct cursor *in) {
  if (UNLIKELY(!in->left || in->failed)) return cursor_varint(in);
  const uint8_t *at = in->at;
  uint64_t value = *at++;
  if (value >= 0x80) {
    if (in->left < WIRE_MAX_VARINT_BYTES) return cursor_varint(in);
    value &= 0x7f;
    for (unsigned shift = 7;; shift += 7) {
      value |= (uint64_t)(*at & 0x7f) << shift;
      if (*at++ < 0x80) break;
      if (shift == 63) return cursor_varint(in);
    }
  }
  in->left -= at - in->at;
  in->at = at;
  return value;
}

// False at the end, and on a malformed field, which also fails the cursor.
__attribute__((always_inline)) static inline bool wire_next(struct cursor *in,
                                                            struct wire_field *field) {
  if (!in->left || in->failed) return false;
  uint64_t tag = wire_take_varint(in);
  *field = (struct wire_field){.number = (uint32_t)(tag >> 3)};
  if ((tag & 7) == WIRE_VARINT) {
    field->value = wire_take_varint(in);
  } else if ((tag & 7) == WIRE_BYTES) {
    uint64_t size = wire_take_varint(in);
    field->bytes = cursor_over(cursor_take(in, size), size);
  } else if ((tag & 7) == WIRE_FIXED64) {
    field->value = cursor_u64(in);
  } else if ((tag & 7) == WIRE_FIXED32) {
    field->value = cursor_u32(in);
  } else {
    in->failed = true;
  }
  in->failed |= !field->number;
  return !in->failed;
}

// A faster way to the next field, if it has this number, below 16, and a value of one byte or two.
// Otherwise it returns false and leaves the cursor alone.
static inline bool wire_next_short(struct cursor *in, uint32_t number, struct wire_field *field) {
  const uint8_t *at = in->at;
  if (in->left < 3 || at[0] != (number << 3 | WIRE_VARINT) || (at[1] & at[2] & 0x80)) return false;
  size_t is_long = at[1] >> 7;
  *field = (struct wire_field){number, .value = (at[1] & 0x7fU) | (at[2] << 7 & -is_long)};
  in->at += 2 + is_long;
  in->left -= 2 + is_long;
  return true;
}

// Takes the next number of a repeated field, whether that is packed or has just one.
static inline bool wire_next_repeated(struct wire_field *field, uint64_t *number) {
  if (field->bytes.failed || (field->bytes.at && !field->bytes.left)) return false;
  *number = field->bytes.at ? wire_take_varint(&field->bytes) : field->value;
  if (field->bytes.at) return !field->bytes.failed;
  return field->bytes.failed = true;
}

// Declares `field`, and sets it to each field of a message in turn.
#define WIRE_EACH(field, message)                                                       \
  for (struct cursor field##_rest = (message); field##_rest.at; field##_rest.at = NULL) \
    for (struct wire_field(field); wire_next(&field##_rest, &(field));)

// Keeps the last of each field whose number is below `count`, by number. The rest are zeros.
static inline void wire_collect(struct cursor message, struct wire_field *fields, uint32_t count) {
  memset(fields, 0, count * sizeof *fields);
  WIRE_EACH (field, message) {
    if (field.number < count) fields[field.number] = field;
  }
}
