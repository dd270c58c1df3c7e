// The kinds of Go's functions that a plain rule cannot step out of. runtime.c gives them to the
// rows of a file's frame sizes, and reader.c takes the steps.
#pragma once

#include "src/profiling/symbols/symbol_table.h"

enum go_frame_kind {
  // systemstack parks its goroutine, and makes its call on the system stack.
  GO_SWITCH = FRAME_SIZE_OF_RUNTIME,
  // asmcgocall does the same, unless it is on the system stack already. Its note of that takes 16
  // bytes there, or 64 in older versions for x86-64.
  GO_CALL_TO_C,
  GO_WIDE_CALL_TO_C,
  GO_PARKED,       // A goroutine that one of those has parked seems to be running this function.
  GO_GROWTH,       // morestack parks its goroutine in the prologue that called it.
  GO_SCHEDULER,    // After this, the thread no longer works for the goroutine that it has parked.
  GO_CALLBACK,     // cgocallback has a frame on the goroutine's stack, and one on the system stack.
  GO_CALLED_BY_C,  // crosscall2 has a frame as C's are.
  // Any other function that moves the stack pointer keeps its frame pointer meanwhile. Those that
  // read the time do so to call the vDSO on the system stack.
  GO_MOVES_SP,
};
