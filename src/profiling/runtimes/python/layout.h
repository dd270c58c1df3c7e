// Where one build of CPython keeps what a walk of its frames reads, and where one process has it.
// The BPF program and the heap library use this too.
#pragma once

#include "src/profiling/unwind/runtime_data.h"

enum {
  // From this version, a frame's place on the machine's stack is known. See chain.h.
  PYTHON_FIRST_WITH_ANCHORS = 11,
  PYTHON_FIRST_WITH_JIT = 13,
  PYTHON_STRUCT_WORDS = 32,  // What a walk reads of a thread state, a frame or a code object.
};

// Offsets and sizes, in bytes. One that a version does not have is zero.
struct python_layout {
  __u16 first_interpreter;  // In _PyRuntime.
  __u16 interpreter_next, interpreter_first_thread;
  __u16 interpreter_modules, interpreter_gil;  // The second is a pointer, from 3.12.
  __u16 thread_next, thread_interpreter, thread_id;
  __u16 thread_frame;  // In 3.11 and 3.12 it leads to a cframe, which lies on the machine's stack.
  __u16 thread_base_frame;  // From 3.15, the caller of the outermost frame. It runs no code.
  __u16 thread_stack_top;   // In 3.11, where its next frame will be. The end of that room follows.
  __u16 cframe_frame, cframe_previous;
  __u16 frame_bytes, frame_previous, frame_code, frame_instruction;
  __u16 frame_owner;      // In 3.11, whether the frame entered the interpreter's loop.
  __u16 frame_code_copy;  // With free threading, which copy of the bytecode it runs.
  __u16 code_bytes;       // From 3.11, the bytecode follows.
  __u16 code_name, code_file, code_first_line, code_lines, code_copies;
  __u16 object_type;
  __u16 text_length, text_state;
  __u16 text_kind_bit;  // In that state. The bits for "compact" and "ASCII" follow its three.
  __u16 ascii_bytes, compact_bytes;
  __u16 bytes_length, bytes_data;
};

// Addresses are a file's own in a build, and a process's once they are placed.
struct python_build {
  __u32 minor;     // Zero if this is not CPython 3.
  __u32 is_known;  // The number of its row among the known ones. Otherwise the rest is zeros.
  struct runtime_variable runtime;    // _PyRuntime.
  struct runtime_variable code_type;  // PyCode_Type.
  __u64 loop;                         // _PyEval_EvalFrameDefault, or zero.
  __u64 jit_entry;                    // _PyJIT_Entry, or zero. It stays the file's own.
  struct python_layout layout;
};

static inline struct python_build python_build_place(struct python_build build, __u64 bias) {
  build.runtime.address += bias;
  build.code_type.address += build.code_type.address ? bias : 0;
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
