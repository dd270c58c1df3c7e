#include "src/profiling/runtimes/runtime.h"

// Node's file is seldom in a system's folder, and holds its libraries too.
const struct runtime_names v8_names = {
    .own_modules = PATTERNS("/node$", "/libnode.so"),
    .standard_files = PATTERNS("^node:"),
    .start_up_files = PATTERNS("^node:internal/main/", "^node:internal/modules/"),
    .package_folders = PATTERNS("/node_modules/", "/.yarn/", "/usr/share/nodejs/"),
    .duties = &v8_duties,
    .module_names = PATTERNS(".node$"),
};
