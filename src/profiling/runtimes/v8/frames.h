// Adds the JavaScript frames that one frame of the machine holds, during a walk of a stack.
#pragma once

#include "src/profiling/runtimes/v8/code.h"
#include "src/profiling/unwind/walk.h"

#define V8_LEAVING_BUILTIN "Builtins_BaselineLeaveFrame"

// The addresses that the interpreter's calls return to, in each mapping of the builtins.
enum { V8_INTERPRETER_RETURNS = 16 };

struct v8_frames {
  struct v8_heap heap;
  uint64_t interpreter_returns[V8_INTERPRETER_RETURNS];
  uint32_t builtin_label, wasm_label, regexp_label;  // Locations, or zero until needed.
};

// These work as the operations of a runtime's reader.
enum runtime_step v8_frames_step(struct v8_frames *frames, struct walk *walk);
enum runtime_step v8_frames_add_at_frame_pointer(struct v8_frames *frames, struct walk *walk,
                                                 bool is_interpreter);

// The type of the frame that the frame pointer leads to. Zero for a function's.
uint64_t v8_frames_find_type(const struct walk *walk);

// Adds a marker for frames that we cannot name, unless the last frame is one.
bool v8_frames_add_unread(struct walk *walk);

// Frees all that was read.
void v8_frames_clear(struct v8_frames *frames);
