// Why a process cannot be profiled or has a nearly empty profile, and what to do about it. Each
// text is written to follow the process's name.
#pragma once

#include "src/profiling/memory/registry.h"
#include "src/profiling/memory/residence.h"
#include "src/profiling/memory/usage.h"
#include "src/profiling/process/proc_text.h"

#define HEAP_OWN_ALLOCATOR_REMEDY \
  "build it to use libc's malloc, or link jemalloc, tcmalloc or mimalloc as a shared library"
#define HEAP_IS_STATIC \
  "is linked statically, so it cannot load the heap profiler's library; link it dynamically"
#define HEAP_IS_SETUID                                                                           \
  "is setuid, setgid or has file capabilities, so the loader keeps the heap profiler's library " \
  "out; profile a plain copy of it"

#define HEAP_ONLY_MAPPINGS "we see only what that maps, by the stacks that made it grow"

// The obstacle and its remedy, as a sentence. Null for a value that is not known.
const char *heap_advice_on_obstacle(uint8_t obstacle);

// The library that belongs to this program, in a build or in an installation. The caller frees the
// path, which is null if it is not there.
char *heap_advice_find_library(void);

// How many seccomp filters a process has, if that keeps the library from starting. Otherwise zero.
uint32_t heap_advice_count_unsafe_filters(pid_t pid);

// Why a running process in which the library was not found cannot be profiled.
void heap_advice_for(const struct heap_registry *registry, pid_t pid, enum heap_presence presence,
                     struct error *advice);

// How to start a program so that it can be profiled.
void heap_advice_on_starting(const struct heap_registry *registry, struct error *advice);

// The signs that a process gets its memory from somewhere other than the malloc that we see.
struct unseen_memory {
  char program[THREAD_NAME_BYTES];
  enum heap_first_malloc first_malloc;
  const struct own_allocator *allocator;  // That of a runtime which it has loaded, or null.
  bool has_malloc_samples;
  struct residence first, last;
  uint64_t most_bytes;
  // The last measure that has come through the queue, and what the profile had then.
  uint64_t measured_bytes, explained_bytes;
};

// Call this when the profile starts, and from time to time while the process lives.
void unseen_memory_take(struct unseen_memory *unseen, struct residence now);

// What finished profiles explain of their processes' growth. Sizes may be negative.
struct heap_growth {
  int64_t grown_bytes, explained_bytes, file_bytes, threads;
  int64_t freed_bytes;  // From the peak.
};

void heap_growth_add(struct heap_growth *growth, const struct unseen_memory *unseen,
                     const struct heap_usage *usage);

// True if the finished profile misses most of the memory.
bool unseen_memory_explain(const struct unseen_memory *unseen, const struct heap_usage *usage,
                           uint64_t interval_bytes, bool is_from_startup, struct error *advice);
