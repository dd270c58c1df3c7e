// What a frame is to a language's runtime. Reports show or fold frames by it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The numbers that a trace has are those of Perfetto's Frame.kind.
enum frame_role {
  ROLE_PLAIN = 0,
  ROLE_INTERPRETED = 3,  // A function of the language, as is the next.
  ROLE_COMPILED = 4,
  ROLE_RUNTIME = 6,  // The runtime's own code.
  // A part of that code, which a trace has as ROLE_RUNTIME:
  ROLE_INTERPRETER_LOOP,  // Runs bytecode whose frames are woven in.
};

static inline bool role_is_language(enum frame_role role) {
  return role == ROLE_INTERPRETED || role == ROLE_COMPILED;
}

// What the name of a piece of generated code says of its function.
struct jit_name {
  const char *function;
  const char *file;  // Empty if unknown.
  uint32_t line;
  enum frame_role role;
};
