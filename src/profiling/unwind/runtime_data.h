// The forms in which a runtime's own data travels: the runtime's id, and bytes that only that
// runtime can read. BPF programs and the heap library include this too.
#pragma once

#include <linux/types.h>

enum {
  RUNTIME_NONE,  // The other ids come from runtimes/list.h.
  RUNTIME_LAYOUT_BYTES = 160,
  RUNTIME_MAX_COPY_BYTES = 64 * 1024,  // Of one thread's frames, at one sample.
  THREAD_BLOCK_BYTES = 4096,           // A thread pointer lies within so many from its pthread_t.
};

// Where a runtime keeps its structures. An image has the addresses of the file, and a copier those
// of one process.
struct runtime_layout {
  __u64 runtime;
  __u64 words[RUNTIME_LAYOUT_BYTES / 8];
};

// For layouts. A program that names a library's variable may get its own copy of it, which the
// library then uses too. So where a library has a slot for the variable's address, only that slot
// is true.
struct runtime_variable {
  __u64 address;  // Zero in a file that does not name it.
  __u64 is_slot;
};

// The frames that a copier has taken from a thread at a sample. All zeros if there are none.
struct runtime_copy {
  __u32 runtime;
  __u32 size;
  const void *bytes;
  // For the source of samples, or zero. The machine's stack has no frame of interest from here up.
  __u64 stack_end;
};
