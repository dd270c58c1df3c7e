// Steps through the code that CPython's JIT makes. That code has neither names nor CFI. It keeps
// Python's frames as the interpreter does, and runs in one small frame on the machine's stack,
// which the interpreter calls through an entry that saves its registers:
//
//   3.13, 3.14  The entry is generated too, at the start of a page.
//   3.15        The entry is the function _PyJIT_Entry, and the code leaves its frame pointer
//   alone.
#pragma once

#include "src/profiling/runtimes/python/layout.h"
#include "src/profiling/unwind/runtime_reader.h"

// It belongs to the unwinder's thread, and all zeros is a fresh one.
struct python_jit {
  bool may_exist;     // Whether we have met an interpreter that may have a JIT.
  uint32_t location;  // Of all its code. Zero until it is needed.
};

// Notes an interpreter's file, which the view shows.
void python_jit_add_file(struct python_jit *jit, const struct module_view *view);
enum runtime_step python_jit_step(struct python_jit *jit, struct walk *walk);
void python_jit_clear(struct python_jit *jit, struct module_context *context);
