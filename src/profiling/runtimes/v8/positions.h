// V8's tables from code to source, as copies of their bytes.
#pragma once

#include "src/base/cursor.h"
#include "src/profiling/runtimes/v8/layout.h"

enum {
  V8_NO_POSITION = -1,       // As in a prologue. It stands for the function's start.
  V8_UNKNOWN_POSITION = -2,  // It has no line.
};

struct v8_position {
  int32_t offset;    // In the source, in UTF-16 units, or V8_NO_POSITION.
  int32_t inlining;  // The index of the inlined call that it lies in. Negative if there is none.
};

struct v8_position v8_position_unpack(uint64_t packed);

// Goes through a table's entries.
struct v8_position_reader {
  struct cursor table;
  int64_t code_offset;
  uint64_t packed;
};

// The first step is from -1, which stands for the entry to the function.
static inline struct v8_position_reader v8_position_begin(struct cursor table) {
  return (struct v8_position_reader){table, .code_offset = -1};
}

// False at the end.
bool v8_position_next(const struct v8_layout *layout, struct v8_position_reader *reader);

// The bytecode at an offset, past any prefix. Negative outside the bytecodes.
int v8_bytecode_at(struct cursor bytecodes, int64_t offset);

// The position of the bytecode or the instruction at an offset.
struct v8_position v8_position_find(const struct v8_layout *layout, struct cursor table,
                                    int64_t code_offset);

// The offset of the bytecode that baseline code runs at an offset of its own. Negative in its
// prologue, or if the tables do not fit. `sizes` has a row of `bytecode_count` for each of the
// three widths of operands.
int64_t v8_position_find_bytecode(const struct v8_layout *layout, struct cursor table,
                                  struct cursor bytecodes, const uint8_t *sizes,
                                  uint64_t code_offset);
