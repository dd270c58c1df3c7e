// Puts the frames of a chain among a stack's native frames: each group just inside the call of the
// interpreter's loop that runs it. A weaver belongs to the unwinder's thread, and starts as zeros.
#pragma once

#include "src/profiling/runtimes/script/function_store.h"
#include "src/profiling/unwind/unwinder.h"

struct script_weaver {
  // The caller sets these. The first must be a literal.
  const char *unread_name;
  uint32_t jit_location;  // Of the code that the runtime's JIT makes. Zero until there is one.

  VECTOR(struct script_frame) frames;
  VECTOR(uint32_t) loops;
  VECTOR(struct unwound_frame) woven;
};

// The chain is empty if the source of samples did not know the process or the thread.
void script_weave(struct script_weaver *weaver, const struct script_reading *reading,
                  struct cursor chain, struct unwound *stack);
void script_weaver_deinit(struct script_weaver *weaver);
