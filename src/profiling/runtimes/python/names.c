#include "src/profiling/runtimes/runtime.h"

const struct runtime_names python_names = {
    .own_modules = PATTERNS("/lib-dynload/"),
    .standard_files = PATTERNS("^<frozen ", "/lib/python3", "/lib64/python3"),
    .package_folders = PATTERNS("/site-packages/", "/dist-packages/"),
    .script_files = PATTERNS(".py$"),
    .lock_glob = "*take_gil*",
};
