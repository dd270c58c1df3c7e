// A helper process: this same program, started again to do what may hang or crash. A wait for a
// file system cannot be interrupted, so only a process can be abandoned in one. Each helper has
// one owning thread.
#pragma once

#include "src/profiling/helper/protocol.h"
#include "src/profiling/process/address_space.h"

struct helper {
  pid_t pid;  // Zero when none runs.
  int socket;
};

// Starts a helper of any kind, which `argument` chooses. `type` is its socket's type.
bool helper_start(struct helper *helper, const char *argument, int type);
// Closes its socket, and leaves it to end by itself.
void helper_let_go(struct helper *helper);

// Starts the process if none runs.
bool helper_send(struct helper *helper, const void *request, size_t size,
                 const struct passed_fds *fds);

enum helper_outcome { HELPER_ANSWERED, HELPER_DIED, HELPER_HUNG };

// Waits for a reply of exactly this size. The helper has hung if one sleep lasts `stall_ms`, or if
// it passes a limit on its whole time. Unless it answered, it is stopped.
enum helper_outcome helper_receive(struct helper *helper, int stall_ms, void *reply, size_t size,
                                   struct passed_fds *fds);

// For an owner that does not wait: whether the helper has slept in the cache on disk ever since the
// last call, which left `progress`. If so, requests that are started from now on skip the cache.
bool helper_hangs_in_cache(const struct helper *helper, uint64_t *progress);
enum { CACHE_CHECK_MS = 400 };  // Between those calls. The kernel slows a writer in shorter sleeps.

// Kills the process. The wait for its end is brief.
void helper_stop(struct helper *helper);

// Starts a request about a mapping, or with none about its owner.
void file_request_init(struct file_request *request, enum file_operation operation,
                       const struct space_owner *owner, const struct mapping *mapping);

// Sends a request. `data` may be -1, and stays the caller's.
bool file_request_send(struct helper *helper, const struct file_request *request,
                       const struct mapping *mapping, int data);

// Sends a request and waits, as helper_receive does. Returns the descriptor that came with it, or
// -1.
int file_request_call(struct helper *helper, int stall_ms, const struct file_request *request,
                      const struct mapping *mapping, int data, struct file_reply *reply);
