// Recognizes the runtime in a file, and works out its layout.
#pragma once

#include "src/profiling/runtimes/ruby/layout.h"
#include "src/profiling/runtimes/runtime_file.h"

// The layout's words become a struct ruby_build.
bool ruby_build_recognize(const struct runtime_file *file, struct runtime_layout *layout);

// Such as "3.1 to 4.0".
const char *ruby_build_known_versions(char *text, size_t size);
