#include "src/profiling/runtimes/v8/positions.h"

// The first four bytecodes are prefixes, which make the next one's operands wide or extra wide.
enum { PREFIX_COUNT = 4 };

// Each field holds one more than its value. The lowest bit marks a place in V8's own source.
struct v8_position v8_position_unpack(uint64_t packed) {
  enum { OFFSET_BITS = 30, INLINING_BITS = 16 };
  int32_t offset = packed & 1 ? 0 : (packed >> 1) % (1u << OFFSET_BITS);
  int32_t inlining = (packed >> (1 + OFFSET_BITS)) % (1u << INLINING_BITS);
  return (struct v8_position){offset - 1, inlining - 1};
}

// An entry has the steps from the one before, in the code and in the source. The first also holds
// flags: in its two lowest bits, or before Node 26 in its sign. The second has its sign in its
// lowest bit.
bool v8_position_next(const struct v8_layout *layout, struct v8_position_reader *reader) {
  int flag_bits = layout->major >= V8_FIRST_WITH_POSITION_FLAGS ? 2 : 1;
  reader->code_offset += (uint32_t)cursor_varint(&reader->table) >> flag_bits;
  uint64_t step = cursor_varint(&reader->table);
  reader->packed += step >> 1 ^ -(step & 1);
  return !reader->table.failed;
}

struct v8_position v8_position_find(const struct v8_layout *layout, struct cursor table,
                                    int64_t code_offset) {
  struct v8_position_reader reader = v8_position_begin(table);
  uint64_t packed = 0;
  while (v8_position_next(layout, &reader) && reader.code_offset <= code_offset)
    packed = reader.packed;
  return v8_position_unpack(packed);
}

int v8_bytecode_at(struct cursor bytecodes, int64_t offset) {
  cursor_take(&bytecodes, offset);
  int bytecode = cursor_u8(&bytecodes);
  if (bytecode < PREFIX_COUNT) bytecode = cursor_u8(&bytecodes);
  return bytecodes.failed ? -1 : bytecode;
}

// The table has the size of the prologue's instructions, and then that of each bytecode's.
int64_t v8_position_find_bytecode(const struct v8_layout *layout, struct cursor table,
                                  struct cursor bytecodes, const uint8_t *sizes,
                                  uint64_t code_offset) {
  size_t all_bytes = bytecodes.left;
  uint64_t end = cursor_varint(&table);
  if (code_offset < end) return -1;
  while (table.left && !bytecodes.failed) {
    end += cursor_varint(&table);
    if (code_offset < end) return (int64_t)(all_bytes - bytecodes.left);
    size_t bytecode = cursor_u8(&bytecodes), row = 0;
    if (bytecode < PREFIX_COUNT) {
      row = 1 + bytecode % 2;
      bytecode = cursor_u8(&bytecodes);
    }
    if (bytecode >= layout->bytecode_count) break;
    cursor_take(&bytecodes, sizes[row * layout->bytecode_count + bytecode] - UINT64_C(1));
  }
  return -1;
}
