// What the stack of a wait says of its reason, by the rules of the C library, of each runtime and
// of well-known programs.
#pragma once

#include "src/profiling/runtimes/names.h"
#include "src/profiling/waits/wait_facts.h"

struct wait_signs {
  const struct wait_rule *rule;  // The one that counts, or null.
  uint8_t call;                  // The wait_call that the C library's frames show.
  bool is_in_c_library;          // Whether its innermost frame is.
  bool is_in_event_loop;         // Whether such a loop makes the call itself, and no callback does.
  bool has_language;
  // These two are false unless the stack is whole.
  bool is_shallow;  // Whether it waits in its thread's first function, or in one that this calls.
  bool has_only_system_code;
  bool is_kernel_thread;
};

// Gives the frames, from the innermost. A function's name must last until the search ends.
typedef bool wait_frame_source(void *context, struct named_frame *frame);

struct wait_signs wait_signs_find(wait_frame_source *next_frame, void *context, bool is_task);

// Whether a native function only takes a lock or waits, so that its caller is the place of a wait.
// The name has no parameters.
bool wait_signs_is_primitive(const char *function);
