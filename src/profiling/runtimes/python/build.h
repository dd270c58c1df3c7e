// Recognizes CPython in a file or in a loaded program, and works out its layout. It allocates
// nothing, so the heap library uses it too.
#pragma once

#include <stddef.h>

#include "src/profiling/runtimes/python/layout.h"

struct python_source {
  // The address of a function or a variable, or zero.
  __u64 (*find_symbol)(const struct python_source *source, const char *name);
  // Null unless so many bytes are there.
  const void *(*read)(const struct python_source *source, __u64 address, size_t bytes);
  // For a file with no symbols: where its section .PyRuntime is, and the minor version that its
  // strings give. Otherwise zeros.
  __u64 runtime;
  __u32 minor;
};

struct python_build python_build_find(const struct python_source *source);
