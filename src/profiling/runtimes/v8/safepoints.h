// The calls of optimized code at which V8 can deoptimize. To do that, it has the call return to an
// exit. A table that follows the instructions pairs each such call with its exit.
#pragma once

#include "src/profiling/runtimes/v8/code.h"
#include "src/profiling/runtimes/v8/positions.h"

struct v8_safepoint {
  uint32_t call_end;  // An offset in the code. Zero if there is no such call.
  uint32_t index;     // In the deoptimization data.
};

// The call whose end or whose exit is at the offset.
struct v8_safepoint v8_safepoint_find(struct v8_heap *heap, const struct v8_code *code,
                                      uint64_t offset);

// For Maglev's code in Node 24, whose table of positions is empty. V8 still notes the position of
// each exit, among the code's relocations. False if it has not.
bool v8_safepoint_find_position(struct v8_heap *heap, const struct v8_code *code, uint32_t index,
                                struct v8_position *position);
