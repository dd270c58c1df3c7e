#include "src/profiling/runtimes/hotspot/bytecode.h"

#include <endian.h>

enum { INCREMENT = 132, TABLE_SWITCH = 170, LOOKUP_SWITCH = 171, WIDE = 196 };
// The interpreter rewrites some instructions to codes of its own, from 203 on, of the same length.
enum { LINEAR_SWITCH = 228, BINARY_SWITCH = 229, MAX_CODE_BYTES = 65535 };

// Zero for a call, and for what may hide one: a breakpoint, or a code that we do not know.
static uint64_t length_of_fixed(uint8_t code) {
  static const struct {
    uint8_t last_code, bytes;
  } runs[] = {{15, 1},  {16, 2},  {17, 3},  {18, 2},  {20, 3},  {25, 2},  {53, 1},  {58, 2},
              {131, 1}, {132, 3}, {152, 1}, {168, 3}, {169, 2}, {177, 1}, {181, 3}, {186, 0},
              {187, 3}, {188, 2}, {189, 3}, {191, 1}, {193, 3}, {195, 1}, {197, 4}, {199, 3},
              {201, 5}, {202, 0}, {219, 3}, {223, 1}, {226, 2}, {229, 0}, {230, 2}, {231, 3},
              {232, 1}, {233, 0}, {235, 3}, {236, 1}, {237, 2}, {255, 0}};
  return runs[FIRST_INDEX_WHERE(i, COUNT_OF(runs), runs[i].last_code >= code)].bytes;
}

static uint64_t read_word(struct remote_memory *memory, uint64_t address) {
  return be32toh(remote_memory_number(memory, address, 4));
}

static uint64_t length_at(struct remote_memory *memory, uint64_t start, uint64_t offset) {
  uint8_t code = remote_memory_number(memory, start + offset, 1);
  uint64_t padded = 4 - offset % 4, words = start + offset + padded;
  switch (code) {
    case TABLE_SWITCH: {
      uint32_t span = read_word(memory, words + 8) - read_word(memory, words + 4);
      return padded + 16 + 4 * (uint64_t)span;
    }
    case LOOKUP_SWITCH:
    case LINEAR_SWITCH:
    case BINARY_SWITCH:
      return padded + 8 + 8 * read_word(memory, words + 4);
    case WIDE:
      return remote_memory_number(memory, start + offset + 1, 1) == INCREMENT ? 6 : 4;
    default:
      return length_of_fixed(code);
  }
}

bool bytecode_may_call(struct remote_memory *memory, uint64_t start, uint32_t size) {
  uint64_t offset = 0;
  for (uint64_t length = 1; length && offset < MIN(size, MAX_CODE_BYTES); offset += length)
    length = length_at(memory, start, offset);
  return offset != size || memory->failed;
}
