// Notices a process that gets its memory from somewhere other than the malloc that we see, so that
// a nearly empty profile is explained. It belongs to the loop thread.
#pragma once

#include "src/base/error.h"
#include "src/profiling/memory/protocol.h"
#include "src/profiling/memory/usage.h"
#include "src/profiling/process/proc_text.h"

#define HEAP_OWN_ALLOCATOR_REMEDY \
  "build it to use libc's malloc, or link jemalloc, tcmalloc or mimalloc as a shared library"

// Starts as all zeros.
struct unseen_memory {
  char program[THREAD_NAME_BYTES];
  enum heap_first_malloc first_malloc;
  uint64_t first_bytes;  // The process's anonymous memory, when it was first measured.
  uint64_t most_bytes;
};

// Call this when the profile starts, and from time to time while the process lives.
void unseen_memory_measure(struct unseen_memory *unseen, pid_t pid);

// True if the finished profile misses most of the memory. The advice follows the
// process's name.
bool unseen_memory_explain(const struct unseen_memory *unseen, const struct heap_usage *usage,
                           uint64_t interval_bytes, struct error *advice);
