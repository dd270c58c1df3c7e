// Walks the frames of the thread that allocates, inside the heap profiler's library.
#include "src/profiling/runtimes/heap_copier.h"

#include <pthread.h>
#include <string.h>

#include "src/base/clock.h"
#include "src/base/macros.h"
#include "src/profiling/runtimes/python/build.h"

#define WALK_STEP static
#define WALK_AT_MOST MIN
#include "src/profiling/runtimes/python/walk.h"

// A frame that is being cleared may point at what has been freed. Any other keeps its code alive,
// so a page cannot go between the test and the copy.
WALK_INLINE bool python_read(struct python_walk *walk UNUSED, void *out, __u32 bytes,
                             __u64 address) {
  return heap_copier_may_read(address, bytes) &&
         memcpy(out, (void *)address, bytes);  // NOLINT(performance-no-int-to-ptr)
}

WALK_INLINE bool python_read_shared(struct python_walk *walk UNUSED, void *out, __u32 bytes,
                                    __u64 address) {
  return heap_copier_read_shared(address, out, bytes);
}

static bool copy_chain(const struct runtime_layout *layout, uint64_t serial,
                       struct runtime_copy *copy) {
  static struct python_walk walk;  // A process without Python never touches its pages.
  walk.build = python_build_of(layout);
  if (!walk.build.is_known) return false;
  walk.thread_pointer = (uintptr_t)pthread_self();
  walk.seed = serial;
  walk.epoch = clock_ns(CLOCK_MONOTONIC_COARSE) >> PYTHON_EPOCH_SHIFT;
  python_walk_begin(&walk);
  for (int i = 0; i < PYTHON_MAX_STEPS && !python_walk_step(&walk); i++) continue;
  *copy = (struct runtime_copy){RUNTIME_ID(python), walk.chain_bytes, .bytes = walk.chain};
  return true;
}

const struct heap_copier python_heap_copier = {python_build_recognize, copy_chain};
