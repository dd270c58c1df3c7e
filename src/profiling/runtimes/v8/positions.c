#include "src/profiling/runtimes/v8/positions.h"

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
struct v8_position v8_position_find(const struct v8_layout *layout, struct cursor table,
                                    int64_t code_offset) {
  int flag_bits = layout->major >= V8_FIRST_WITH_POSITION_FLAGS ? 2 : 1;
  uint64_t packed = 0;
  code_offset++;  // The first step is from -1, which stands for the entry to the function.
  while (table.left) {
    code_offset -= (uint32_t)cursor_varint(&table) >> flag_bits;
    uint64_t step = cursor_varint(&table);
    if (code_offset < 0 || table.failed) break;
    packed += step >> 1 ^ -(step & 1);
  }
  return v8_position_unpack(packed);
}

// The table has the size of the prologue's instructions, and then that of each bytecode's. The
// first four bytecodes are prefixes, which make the next one's operands wide or extra wide.
int64_t v8_position_find_bytecode(const struct v8_layout *layout, struct cursor table,
                                  struct cursor bytecodes, const uint8_t *sizes,
                                  uint64_t code_offset) {
  enum { PREFIX_COUNT = 4 };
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
