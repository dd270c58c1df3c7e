// Where one build of CRuby keeps what a walk of its frames reads. The BPF program and the heap
// library use this too.
#pragma once

#include "src/profiling/runtimes/script/build.h"

// Offsets and sizes in bytes, and a few of the version's own numbers. One that it lacks is zero.
struct ruby_layout {
  __u16 vm_ractors, vm_main_thread;
  __u16 thread_vm, thread_context;
  __u16 context_stack_start, context_stack_bytes;  // Of the machine's stack.
  __u16 frame_bytes;
  __u16 body_path, body_base_label, body_label;
  __u16 body_lines, body_line_count, body_line_index;
  __u16 line_bytes;
  __u16 definition_code, definition_name, definition_serial;
  // From 3.3. Before, both are instance variables: in 3.2 by the class's shape, and in 3.1 in a
  // table to which its extension leads.
  __u16 class_path, class_attached;
  __u16 class_extension, class_variables, vm_shapes;
  __u16 singleton_flag;
  __u16
      string_embedded;  // Where a short string's bytes are. Before 3.2, its flags have its length.
  __u16 array_length_mask;
  __u16 last_operator, symbols_at_start;
  __u16 memo_variables, memo_method, memo_code;  // Kinds of the runtime's own objects.
};

enum { RUBY_MAX_LOOPS = 6 };

// Addresses are the file's own.
struct ruby_build {
  struct script_build script;
  __u32 near_vm;                // A variable that lies near the pointer to the VM.
  __u32 symbols;                // The table of all symbols, or zero.
  __u32 loops[RUBY_MAX_LOOPS];  // An address in each function that is a part of a call of the loop.
  struct ruby_layout layout;
};

// How a function's parts make its name.
enum ruby_style { RUBY_PLAIN, RUBY_OF_INSTANCES, RUBY_OF_SINGLETON };

#define RUBY_FILE_GLOB "@(ruby*([0-9.])|libruby*.so*)"
#define RUBY_NATIVE_FILE "<cfunc>"

_Static_assert(sizeof(struct ruby_build) <= RUNTIME_LAYOUT_BYTES, "a layout holds a build");
