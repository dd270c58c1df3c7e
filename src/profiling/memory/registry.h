// The processes that carry the library, from their introduction at the daemon's socket until they
// end or run another program. Each is identified by the kernel's peer credentials. The registry
// belongs to the loop thread.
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

// What a process that has just started tells the daemon. The process waits for the answer.
struct heap_introduction {
  pid_t pid;
  struct heap_process *process;  // Null if there is an obstacle.
  const char *obstacle;          // Why it cannot be profiled, and the remedy.
  const char *program;  // Unless empty, the obstacle is that of this program, which it starts.
  bool was_running;     // Whether we have attached to it, so that it waits for nothing.
};

struct heap_registry {
  // The caller sets these, and zeroes the rest:
  pid_t family;  // If not zero, other users' processes are admitted only if they descend from it.
  void (*on_introduction)(struct heap_registry *registry, struct heap_introduction introduction);
  void (*on_departure)(struct heap_process *process);  // The process has ended, or run an exec.

  uv_loop_t *loop;
  struct sockaddr_un address;
  int socket;
  uv_poll_t *listener;
  uv_timer_t *pause;
  TAILQ_HEAD(, heap_connection) connections;  // Accepted, and with no message yet.
  size_t connection_count;
  struct hash_map by_pid;
};

// Takes a path, @abstract, or null for no socket. The registry needs a deinit whether or not this
// succeeds.
bool heap_registry_listen(struct heap_registry *registry, uv_loop_t *loop, const char *name,
                          struct error *error);
void heap_registry_deinit(struct heap_registry *registry);

// For a process that we have attached to, or have failed to. Takes over the file.
void heap_registry_add_attached(struct heap_registry *registry, pid_t pid, int file,
                                const char *obstacle);

enum heap_presence {
  LIBRARY_ABSENT,
  LIBRARY_UNREACHABLE,  // The process started before us, and we may not open its memory.
  LIBRARY_BEHIND_LOCK,  // Reading its mappings stalls.
  LIBRARY_FOR_OTHER_SOCKET,
  LIBRARY_PRESENT,
};

// Looks at a running process, and registers it if it has not introduced itself. `process` is null
// unless the library is present.
enum heap_presence heap_registry_find(struct heap_registry *registry, pid_t pid,
                                      struct heap_process **process);
