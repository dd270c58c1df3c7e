// Puts the frames of a Python chain among a stack's native frames: each just inside the call of the
// interpreter's loop that runs it. A weaver belongs to the unwinder's thread, and starts as zeros.
#pragma once

#include "src/profiling/runtimes/python/code_store.h"
#include "src/profiling/unwind/unwinder.h"

struct python_weaver {
  uint32_t jit_location;  // The caller sets this, once the JIT's code has one.
  VECTOR(uint32_t) locations;
  VECTOR(struct python_group) groups;
  VECTOR(uint32_t) group_at;  // By native frame: the group's index plus one, or zero.
  VECTOR(struct unwound_frame) woven;
};

// The chain is empty if the source of samples did not know the process yet.
void python_weave(struct python_weaver *weaver, struct python_reading reading, struct cursor chain,
                  struct unwound *stack);
// For the chain of a task, which has no native frames.
void python_weave_alone(struct python_weaver *weaver, struct python_reading reading,
                        struct cursor chain, struct unwound *stack);
void python_weaver_deinit(struct python_weaver *weaver);
