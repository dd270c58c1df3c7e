// Puts the frames of a Python chain among a stack's native frames: each just inside the call of the
// interpreter's loop that runs it. It belongs to the unwinder's thread, and all zeros is a fresh
// one.
#pragma once

#include "src/profiling/runtimes/python/code_store.h"
#include "src/profiling/unwind/unwinder.h"

// The frames that one call of the loop runs.
struct python_group {
  uint32_t first;  // Among the weaver's locations.
  uint32_t count;
  uint64_t anchor;  // An address in that call's frame. Zero if unknown.
  bool starts_state;
  bool is_placed;
};

struct python_weaver {
  VECTOR(uint32_t) locations;
  VECTOR(struct python_group) groups;
  VECTOR(uint32_t) group_at;  // By native frame: the group's index plus one, or zero.
  VECTOR(struct unwound_frame) woven;
};

struct python_weaving {
  struct python_reading reading;
  struct cursor chain;       // Empty if the source did not know the process yet.
  uint32_t unread_location;  // For frames that we cannot read.
};

void python_weave(struct python_weaver *weaver, const struct python_weaving *weaving,
                  struct unwound *stack);
void python_weaver_deinit(struct python_weaver *weaver);
