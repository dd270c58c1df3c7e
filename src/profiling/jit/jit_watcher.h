// Reads JIT maps for the unwinder, and between its requests notes how each map grows, so that it
// can tell when a line was written (jit_history.h). Each map has a thread in the helper
// process, so a file system that hangs holds up no other map. Polling costs the profiled process
// nothing.
#pragma once

#include <pthread.h>

#include "src/profiling/helper/protocol.h"

// Further maps are looked at only when the unwinder asks.
enum { MAX_WATCHED_MAPS = 64 };

// A watcher must last as long as the process. It starts as zeros, but for the mutex.
struct jit_watcher {
  pthread_mutex_t mutex;
  struct watch *watches[MAX_WATCHED_MAPS];
};

// Answers FILE_READ_JIT_MAP, and watches that map from now on, even if it does not exist yet.
int jit_watcher_read(struct jit_watcher *watcher, const struct file_request *request,
                     const struct passed_fds *fds, struct file_reply *reply);
