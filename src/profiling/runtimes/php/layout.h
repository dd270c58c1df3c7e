// Where one build of PHP keeps what a walk of its frames reads. The BPF program and the heap
// library use this too.
#pragma once

#include "src/profiling/runtimes/script/build.h"

// Offsets, in bytes.
struct php_layout {
  __u16 globals_frame;
  __u16 function_handler;  // Of one in C.
  __u16 function_instructions, function_instruction_count, function_file, function_first_line;
  __u16 generator_frame, generator_parent, generator_flags;
};

// Addresses are the file's own.
struct php_build {
  struct script_build script;
  struct runtime_variable globals;  // executor_globals
  __u32 loop;                       // execute_ex
  __u32 is_thread_safe;
  struct php_layout layout;
};

#define PHP_FILE_GLOB "@(php?(-fpm|-cgi)*([0-9.])|libphp*.so*)"
#define PHP_NATIVE_FILE "<internal>"

_Static_assert(sizeof(struct php_build) <= RUNTIME_LAYOUT_BYTES, "a layout holds a build");
