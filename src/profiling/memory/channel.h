// One activation of a client: its memory file as the daemon maps it, and a thread that wakes the
// loop when the client rings. A client holds no descriptor, so it can ring only through a futex,
// which the loop cannot wait for. It belongs to the loop thread, and must not move.
#pragma once

#include <uv.h>

#include "src/profiling/memory/heap_config.h"
#include "src/profiling/memory/ring_reader.h"

// The user sets the first two fields, and the rest are zeros.
struct channel {
  uv_async_t *waker;
  int file;  // The channel closes it.

  struct ring_reader reader;
  _Atomic bool is_due;  // Set before each wake-up, for the user to clear.
  _Atomic bool is_closing;
  bool has_thread;
  uv_thread_t thread;
};

// Whether a file is one that its client cannot use to make us fault.
bool channel_is_safe_file(int file);

// Starts a new generation. It needs a deinit whether or not this succeeds. Failure sets errno.
bool channel_activate(struct channel *channel, const struct heap_config *config);

// Makes the client idle. What it has written can still be read.
void channel_deactivate(struct channel *channel);
void channel_deinit(struct channel *channel);

// Zero unless the client has given up on this generation.
enum heap_failure channel_failure(const struct channel *channel);
