// Recognizes a build of V8, and finds its layout. The heap library uses this too.
#pragma once

#include "src/profiling/runtimes/runtime_file.h"
#include "src/profiling/runtimes/v8/layout.h"

#define V8_NODE_VERSIONS "20, 22, 24 and 26"
#define V8_VERSION_FUNCTION "_ZN2v82V810GetVersionEv"
#define V8_INTERPRETER_BUILTIN "Builtins_InterpreterEntryTrampoline"

__attribute__((visibility("hidden"))) bool v8_build_recognize(const struct runtime_file *file,
                                                              struct runtime_layout *layout);

static inline struct v8_layout v8_layout_of(const struct runtime_layout *layout) {
  struct v8_layout own;
  __builtin_memcpy(&own, layout->words, sizeof own);
  return own;
}
