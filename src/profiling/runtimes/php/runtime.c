// PHP 8.1 to 8.5, built without thread safety. Its frames lie on the heap, and change with every
// call. So each source of samples copies them (walk.h) into a chain, as script/ describes.
//
//   executor_globals -> frame -> its caller ...   Each has the instruction that made its call.
//   frame -> function -> name, class, file, instructions with their lines
//
// opcache only moves functions to shared memory. Its JIT keeps the frames as the interpreter does,
// and its code runs in the native frame of the interpreter's loop. known_layouts.inc has the
// offsets.
#include "src/profiling/runtimes/php/build.h"
#include "src/profiling/runtimes/script/remote_copier.h"
// This needs the one above.
#include "src/profiling/runtimes/php/walk.h"

SCRIPT_REMOTE_COPIER(php)

const struct runtime php_runtime = {
    .language = "PHP",
    .frame_type = "php",
    .recognize = php_build_recognize,
    .names = &php_names,
    .file_glob = PHP_FILE_GLOB,
    .copy = copy_chain,
    .copier_bytes = sizeof(struct php_walk),
    .malloc_setting = "USE_ZEND_ALLOC=0",
};
