// A runtime's walk inside the heap profiler's library. Include the runtime's walk.h after this, and
// then use the macro.
#pragma once

#include <pthread.h>
#include <string.h>

#include "src/base/clock.h"
#include "src/base/macros.h"
#include "src/profiling/runtimes/heap_copier.h"

#define WALK_STEP static UNUSED
#define WALK_AT_MOST MIN
#include "src/profiling/runtimes/script/walk.h"

WALK_INLINE bool script_read(struct script_walk *walk UNUSED, void *out, __u32 bytes,
                             __u64 address) {
  const void *source = (const void *)address;  // NOLINT(performance-no-int-to-ptr)
  return source && heap_copier_may_read(address, bytes) && memcpy(out, source, bytes);
}

WALK_INLINE bool script_read_shared(struct script_walk *walk UNUSED, void *out, __u32 bytes,
                                    __u64 address) {
  return heap_copier_read_shared(address, out, bytes);
}

WALK_INLINE void script_take_sample(struct script_walk *walk, uint64_t serial) {
  walk->sp = (uintptr_t)__builtin_frame_address(0);
  walk->thread_pointer = (uintptr_t)pthread_self();
  walk->seed = serial;
  walk->epoch = clock_ns(CLOCK_MONOTONIC_COARSE) >> SCRIPT_EPOCH_SHIFT;
  walk->chain_bytes = walk->stack_end = 0;
}

// The runtime's file exports `function`. `is_whole` is a test of `build`; if it fails, the layout
// comes from the profiler a little later. A process without the runtime never touches the pages of
// its walk.
#define SCRIPT_HEAP_COPIER(name, function, is_whole)                                            \
  static bool recognize(const struct runtime_file *process UNUSED,                              \
                        struct runtime_layout *layout) {                                        \
    uint64_t bias;                                                                              \
    struct name##_build build;                                                                  \
    const struct runtime_file *file = heap_copier_find_file(function, &bias);                   \
    if (!file || !name##_build_recognize(file, layout)) return false;                           \
    memcpy(&build, layout->words, sizeof build);                                                \
    build.script.bias = bias;                                                                   \
    memcpy(layout->words, &build, sizeof build);                                                \
    return is_whole;                                                                            \
  }                                                                                             \
  static bool copy_chain(const struct runtime_layout *layout, uint64_t serial,                  \
                         struct runtime_copy *copy) {                                           \
    static struct name##_walk walk;                                                             \
    memcpy(&walk.build, layout->words, sizeof walk.build);                                      \
    script_take_sample(&walk.script, serial);                                                   \
    name##_walk_begin(&walk);                                                                   \
    for (int i = 0; i < SCRIPT_MAX_STEPS && !name##_walk_step(&walk); i++) continue;            \
    *copy = (struct runtime_copy){RUNTIME_ID(name), walk.script.chain_bytes, walk.script.chain, \
                                  walk.script.stack_end};                                       \
    return true;                                                                                \
  }                                                                                             \
  const struct heap_copier name##_heap_copier = {recognize, copy_chain};
