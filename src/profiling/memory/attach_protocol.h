// What the library shares with a tperf that puts it into a running process. No loader takes part:
// tperf maps the file, and has one thread call its entry point, which links the library. tperf then
// points the program's references at the hooks. docs/reference/heap.md says why that is safe.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define HEAP_ATTACH_SECTION ".tperf_attach"
enum { HEAP_MAX_HOOKS = 64, HEAP_MAX_STORED = 2048 };

struct heap_hook {
  uint64_t original, wrapper;
  uint64_t symbol;        // Where the value of the original's dynamic symbol is, or zero.
  uint64_t symbol_value;  // The value that leads to the wrapper.
};

enum heap_link_state {
  HEAP_NOT_LINKED,
  HEAP_LINKED,
  HEAP_LINK_LACKS_SYMBOL,
  HEAP_LINK_FINDS_SANITIZER
};

// The library has one, alone in that section.
struct heap_attachment {
  // tperf writes these before the call.
  uint64_t build;                // A hash of the library's file.
  uint64_t loader;               // The loader's r_debug.
  uint64_t control;              // The address of the control page, which a later profile replaces.
  uint64_t main_thread_pointer;  // Zero if unknown.
  uint32_t filters, forbidden_purposes;  // Of seccomp.

  uint32_t state;  // A heap_link_state. The library writes it last.
  uint32_t first_malloc;
  uint32_t hook_count;
  struct heap_hook hooks[HEAP_MAX_HOOKS];

  // For a further call: where the program has stored an original's address. The library replaces
  // each, since only it can do that atomically while the program's other threads run.
  struct heap_stored_pointers {
    uint64_t count;
    uint64_t places[HEAP_MAX_STORED];
  } stored;
  bool has_replaced_stored;  // For tperf, which need not search again.
};

// Zero if the function has none. Functions that share an address are one function, so any of their
// wrappers will do.
static inline uint64_t heap_wrapper_of(const struct heap_attachment *attachment,
                                       uint64_t function) {
  for (uint32_t i = 0; function && i < attachment->hook_count; i++)
    if (attachment->hooks[i].original == function) return attachment->hooks[i].wrapper;
  return 0;
}
