// Function names as a programmer wrote them.
#pragma once

#include "src/base/buffer.h"

// Returns a C++ or Rust name in readable form, in `scratch`, and any other name as it is.
// It takes over SIGVTALRM.
const char *demangle(const char *name, struct buffer *scratch);
