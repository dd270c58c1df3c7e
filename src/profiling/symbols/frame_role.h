// What a frame is to a language's runtime. Reports show or fold frames by it.
#pragma once

#include <stdbool.h>

// The numbers that a trace has are those of Perfetto's Frame.kind.
enum frame_role {
  ROLE_PLAIN = 0,
  ROLE_INTERPRETED = 3,  // A function of the language, as is the next.
  ROLE_COMPILED = 4,
  ROLE_RUNTIME = 6,       // The runtime's own code.
  ROLE_INTERPRETER_LOOP,  // The part of that which runs Python. A trace has it as ROLE_RUNTIME.
};

static inline bool role_is_language(enum frame_role role) {
  return role == ROLE_INTERPRETED || role == ROLE_COMPILED;
}
