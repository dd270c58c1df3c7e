// Whose code a frame of PHP is.
#include "src/profiling/runtimes/php/layout.h"
#include "src/profiling/runtimes/runtime.h"

const struct runtime_names php_names = {
    .own_modules = PATTERNS("/lib/php/20", "/php/extensions/", "/php/modules/"),
    .standard_files = PATTERNS("^" PHP_NATIVE_FILE),
    .package_folders = PATTERNS("/vendor/", "/share/php/", "/share/pear/"),
    .script_files = PATTERNS(".php$", "^" PHP_NATIVE_FILE),
};
