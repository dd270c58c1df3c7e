// What a runtime with a copier gives the heap profiler's library, as NAME_heap_copier in the target
// NAME:heap_copier. That code runs inside the program's malloc, under the library's lock. It may
// use only libc, and must neither allocate nor fault.
#pragma once

#include "src/profiling/runtimes/runtime_file.h"

struct heap_copier {
  // As in struct runtime. Called once, at the program's start.
  bool (*recognize)(const struct runtime_file *file, struct runtime_layout *layout);
  // Copies the calling thread's frames. A copy may refer to earlier ones with the same `serial`.
  // False if the layout is of no use.
  bool (*copy)(const struct runtime_layout *layout, uint64_t serial, struct runtime_copy *copy);
};

#pragma GCC visibility push(hidden)
#define HEAP_COPIER_DECLARATION(name) extern const struct heap_copier name##_heap_copier;
EACH_RUNTIME_COPIER(HEAP_COPIER_DECLARATION)

// The library defines these. The first is for memory that no other thread can unmap meanwhile.
bool heap_copier_may_read(uint64_t address, size_t bytes);
bool heap_copier_read_shared(uint64_t address, void *out, size_t bytes);
// For `recognize`: the one file that exports a function, with its own addresses, or null. Its
// segments stand for .text, .rodata and .data.
const struct runtime_file *heap_copier_find_file(const char *function, uint64_t *bias);
#pragma GCC visibility pop
