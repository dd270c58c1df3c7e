#include "src/profiling/runtimes/python/remote_walk.h"

#define WALK_STEP static
#define WALK_AT_MOST MIN
#include "src/profiling/runtimes/python/walk.h"

WALK_INLINE bool python_read(struct python_walk *walk, void *out, __u32 bytes, __u64 address) {
  return remote_memory_read(&((struct python_remote_walk *)walk)->memory, address, out, bytes);
}

WALK_INLINE bool python_read_shared(struct python_walk *walk, void *out, __u32 bytes,
                                    __u64 address) {
  return python_read(walk, out, bytes, address);
}

void python_remote_walk_run(struct python_remote_walk *remote) {
  python_walk_begin(&remote->walk);
  for (int i = 0; i < PYTHON_MAX_STEPS && !python_walk_step(&remote->walk); i++) continue;
}
