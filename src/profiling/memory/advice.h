// Why a process cannot be profiled, and what to do about it. Each text is written to follow the
// process's name.
#pragma once

#include "src/profiling/memory/registry.h"

#define HEAP_IS_STATIC \
  "is linked statically, so it cannot load the heap profiler's library; link it dynamically"
#define HEAP_IS_SETUID                                                                           \
  "is setuid, setgid or has file capabilities, so the loader keeps the heap profiler's library " \
  "out; profile a plain copy of it"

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
