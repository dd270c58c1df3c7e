// Function names as a programmer wrote them.
#pragma once

#include "src/base/buffer.h"

// What follows a function's name in that of its PLT stub.
#define PLT_SUFFIX "@plt"

// A longer name is cut, and ends in "...".
enum { MAX_DEMANGLED_BYTES = 4096 };

// Returns a C++ or Rust name in readable form, in `scratch`, and any other name as it is.
// Demangling takes over SIGVTALRM, to bound its time.
const char *demangle(const char *name, struct buffer *scratch);
