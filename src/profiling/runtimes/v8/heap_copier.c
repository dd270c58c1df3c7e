// Walks the frames of the thread that allocates, inside the heap profiler's library.
#include "src/profiling/runtimes/heap_copier.h"

#include <pthread.h>

#include "src/base/clock.h"
#include "src/base/macros.h"
#include "src/profiling/runtimes/v8/build.h"

#define WALK_STEP static
#define WALK_AT_MOST MIN
#include "src/profiling/runtimes/v8/walk.h"

// The collector's threads may unmap what a word that is left over on the stack points to.
WALK_INLINE bool v8_read(struct v8_lookup *lookup UNUSED, void *out, __u32 bytes, __u64 address) {
  return heap_copier_read_shared(address, out, bytes);
}

static bool copy_frames(const struct runtime_layout *layout, uint64_t serial,
                        struct runtime_copy *copy) {
  static struct v8_walk walk;  // A process without V8 never touches its pages.
  walk.lookup.layout = v8_layout_of(layout);
  if (!walk.lookup.layout.is_known) return false;
  walk.sp = walk.fp = (uintptr_t)__builtin_frame_address(0);
  walk.thread_pointer = (uintptr_t)pthread_self();
  walk.seed = v8_mix(serial, clock_ns(CLOCK_MONOTONIC_COARSE) >> V8_EPOCH_SHIFT);
  v8_walk_begin(&walk);
  for (int i = 0; i < V8_MAX_STEPS && !v8_walk_step(&walk); i++) continue;
  copy->runtime = RUNTIME_ID(v8);
  v8_walk_end(&walk, copy);
  return true;
}

const struct heap_copier v8_heap_copier = {v8_build_recognize, copy_frames};
