// Where one build of CPython keeps what a walk of its frames reads, and where one process has it.
// The BPF program and the heap library use this too.
#pragma once

#include "src/profiling/unwind/runtime_data.h"

// From this version, a frame's place on the machine's stack is known. See chain.h.
enum { PYTHON_FIRST_WITH_ANCHORS = 11 };

// Offsets and sizes, in bytes. One that a version does not have is zero.
struct python_layout {
  __u32 first_interpreter;  // In _PyRuntime.
  __u32 interpreter_next, interpreter_first_thread;
  __u32 thread_next, thread_interpreter, thread_id;
  __u32 thread_frame;  // In 3.11 and 3.12 it leads to a cframe, which lies on the machine's stack.
  __u32 cframe_frame, cframe_previous;
  __u32 frame_bytes, frame_previous, frame_code, frame_instruction;
  __u32 frame_owner;      // In 3.11, whether the frame entered the interpreter's loop.
  __u32 frame_code_copy;  // With free threading, which copy of the bytecode it runs.
  __u32 code_bytes;       // From 3.11, the bytecode follows.
  __u32 code_name, code_file, code_first_line, code_lines, code_copies;
  __u32 object_type;
  __u32 text_length, text_state;
  __u32 text_kind_bit;  // In that state. The bits for "compact" and "ASCII" follow its three.
  __u32 ascii_bytes, compact_bytes;
  __u32 bytes_length, bytes_data;
};

// Addresses are a file's own in a build, and a process's once they are placed.
struct python_build {
  __u32 minor;      // Zero if this is not CPython 3.
  __u32 is_known;   // Otherwise the rest is zeros.
  __u64 runtime;    // _PyRuntime.
  __u64 code_type;  // PyCode_Type. This and the next are zero in a file that does not name them.
  __u64 loop;       // _PyEval_EvalFrameDefault.
  struct python_layout layout;
};

static inline struct python_build python_build_place(struct python_build build, __u64 bias) {
  build.runtime += bias;
  build.code_type += build.code_type ? bias : 0;
  build.loop += build.loop ? bias : 0;
  return build;
}

#define PYTHON_FILE_GLOB "?(lib)python*"

_Static_assert(sizeof(struct python_build) <= RUNTIME_LAYOUT_BYTES, "a layout holds a build");

static inline struct python_build python_build_of(const struct runtime_layout *layout) {
  struct python_build build;
  __builtin_memcpy(&build, layout->words, sizeof build);
  return build;
}
