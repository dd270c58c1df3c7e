// The processes that carry the library, from their introduction until they end or run another
// program. The kernel says who each is. It belongs to the loop thread.
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "src/base/error.h"
#include "src/base/hash_map.h"
#include "src/profiling/memory/protocol.h"

struct heap_process {
  struct heap_registry *registry;
  pid_t pid;
  uid_t uid;
  int file;
  int pidfd;
  uv_poll_t *exit;
  struct heap_target *target;  // Null unless a session has it.
};

struct heap_registry {
  // The caller sets these, and zeroes the rest:
  pid_t family;  // If not zero, other users' processes are admitted only if they descend from it.
  void (*on_arrival)(struct heap_registry *registry,
                     struct heap_process *process);  // It is waiting.
  void (*on_departure)(struct heap_process *process);
  // A process has the library, but cannot be profiled; or unless `program` is empty, that program
  // cannot, which it starts. The reason has a remedy.
  void (*on_turned_away)(struct heap_registry *registry, pid_t pid, const char *program,
                         const char *reason);

  uv_loop_t *loop;
  struct sockaddr_un address;
  int socket;
  uv_poll_t *listener;
  uv_timer_t *pause;
  TAILQ_HEAD(, heap_caller) callers;  // They have connected, and not yet spoken.
  size_t caller_count;
  struct hash_map by_pid;
};

// Takes a path or @abstract. It needs a deinit whether or not this succeeds.
bool heap_registry_listen(struct heap_registry *registry, uv_loop_t *loop, const char *name,
                          struct error *error);
void heap_registry_deinit(struct heap_registry *registry);

enum heap_presence {
  LIBRARY_ABSENT,
  LIBRARY_UNREACHABLE,  // It started before us, and we may not open its memory.
  LIBRARY_BEHIND_LOCK,  // Reading its mappings stalls.
  LIBRARY_FOR_OTHER_SOCKET,
  LIBRARY_PRESENT,
};

// Looks at a running process, and takes it up if it has not introduced itself. `process` is null
// unless the library is present.
enum heap_presence heap_registry_find(struct heap_registry *registry, pid_t pid,
                                      struct heap_process **process);
