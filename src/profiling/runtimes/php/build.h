// Recognizes the runtime in a file, and works out its layout.
#pragma once

#include "src/profiling/runtimes/php/layout.h"
#include "src/profiling/runtimes/runtime_file.h"

// The layout's words become a struct php_build.
bool php_build_recognize(const struct runtime_file *file, struct runtime_layout *layout);

// Such as "8.1 to 8.5".
const char *php_build_known_versions(char *text, size_t size);
