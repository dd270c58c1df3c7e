// Recognizes CPython in a file or in a loaded program, and works out its layout. This module
// allocates nothing, so the heap library uses it too.
#pragma once

#include "src/profiling/runtimes/python/layout.h"
#include "src/profiling/runtimes/python/object_layout.h"
#include "src/profiling/runtimes/runtime_file.h"

// The layout's words become a struct python_build.
bool python_build_recognize(const struct runtime_file *file, struct runtime_layout *layout);

// Null unless the build is known.
const struct python_object_layout *python_build_objects(const struct python_build *build);

// The minor versions whose layouts are known.
struct python_versions {
  uint32_t oldest, newest;
};

struct python_versions python_build_known_versions(void);
