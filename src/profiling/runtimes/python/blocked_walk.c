#include "src/profiling/runtimes/python/blocked_walk.h"

#include "src/base/clock.h"
#include "src/profiling/runtimes/python/remote_walk.h"

enum { MAX_MS = 20 };

struct blocked {
  struct python_remote_walk remote;
  struct proc *proc;
  pid_t tid;
  uint64_t end_ns;
};

static bool fetch(struct remote_memory *memory, uint64_t address, uint8_t *page) {
  const struct blocked *blocked = CONTAINER_OF(memory, struct blocked, remote.memory);
  AUTO_BUFFER struct buffer bytes = {0};
  if (clock_ns(CLOCK_MONOTONIC) < blocked->end_ns)
    proc_file_read_memory(blocked->proc, &bytes, REMOTE_PAGE_BYTES, blocked->tid, address);
  return bytes.size == REMOTE_PAGE_BYTES && memcpy(page, bytes.data, bytes.size);
}

struct cursor python_blocked_walk(struct proc *proc, pid_t tid, const struct python_build *build,
                                  struct buffer *room) {
  AUTO_FREE struct blocked *blocked = calloc(1, sizeof *blocked);
  if (!blocked) return (struct cursor){0};
  struct python_walk *walk = &blocked->remote.walk;
  walk->build = *build;
  walk->thread_pointer = proc_file_find_thread_block(proc, tid);
  blocked->remote.memory.fetch = fetch;
  blocked->proc = proc;
  blocked->tid = tid;
  blocked->end_ns = clock_ns(CLOCK_MONOTONIC) + MAX_MS * NS_PER_MS;
  buffer_clear(room);
  if (walk->thread_pointer) python_remote_walk_run(&blocked->remote);
  remote_memory_forget(&blocked->remote.memory);
  buffer_append(room, walk->chain, walk->chain_bytes);
  return cursor_over(room->data, room->size);
}
