// The stretch of code that a helper reads to derive the rules for one block of it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
  DERIVED_BLOCK_BYTES = 32 * 1024,
  // On each side, for the functions that cross the block's edges.
  DERIVED_MARGIN_BYTES = 16 * 1024,
  MAX_FUNCTION_STARTS = 1024,
  MAX_JIT_FUNCTION_BYTES = 256 * 1024,
};

struct code_range {
  uint64_t start;  // In the file's own terms.
  uint32_t size;
  bool starts_at_instruction;  // Whether an instruction surely begins at `start`.
  bool lacks_frame_pointer;    // Whether the rules are for a walk that does not know its value.
  bool is_tail;  // Whether it is a JIT's code from some instruction on, and not a whole function.
  uint16_t function_count;
  uint16_t function_starts[MAX_FUNCTION_STARTS];  // From symbols: sorted offsets from `start`.
};

// The block and its margins, as far as they lie in the code from `first` to `end`.
static inline void code_range_init(struct code_range *range, uint64_t block, uint64_t first,
                                   uint64_t end) {
  uint64_t start = block > first + DERIVED_MARGIN_BYTES ? block - DERIVED_MARGIN_BYTES : first;
  uint64_t limit = block + DERIVED_BLOCK_BYTES + DERIVED_MARGIN_BYTES;
  *range = (struct code_range){start, (uint32_t)((end < limit ? end : limit) - start),
                               .starts_at_instruction = start == first};
}
