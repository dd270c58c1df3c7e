// What the name of a piece of generated code says of its function. V8 writes the kind of code, a
// mark for the compiler, the function, and where that starts: "JS:*parse /app/main.js:12:5". A name
// from a jitdump may be followed by a tab, a file, a tab and a line.
#pragma once

#include <stdint.h>

#include "src/profiling/symbols/frame_role.h"

struct jit_name {
  const char *function;
  const char *file;  // Empty if unknown.
  uint32_t line;
  enum frame_role role;
};

// The result points into the name, which this changes.
struct jit_name jit_name_split(char *name);

// Whether it is V8's name for a function of a program.
bool jit_name_is_javascript(const char *name);
