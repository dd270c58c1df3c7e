// The daemon's link to one process while a session profiles it: the process's memory file, and a
// thread that wakes the loop when the preload library signals. The library holds no descriptor, so
// it can signal only through a futex, which the loop cannot wait for. A channel belongs to the loop
// thread, and must not move.
#pragma once

#include <uv.h>

#include "src/profiling/memory/heap_config.h"
#include "src/profiling/memory/ring_reader.h"

// The caller sets the first two fields, and zeroes the rest.
struct channel {
  uv_async_t *waker;
  int file;  // The channel closes it.

  struct ring_reader reader;
  _Atomic bool is_due;  // Set before each wake-up, for the caller to clear.
  _Atomic bool is_closing;
  bool has_thread;
  uv_thread_t thread;
  uv_sem_t has_shown_life;
  struct robust_list_head life;
  struct robust_list life_entry;
};

// Starts a new generation, and returns zero or an errno. Either way the channel needs a deinit.
int channel_activate(struct channel *channel, const struct heap_config *config);

// Makes the library idle. What it has written can still be read.
void channel_deactivate(struct channel *channel);
void channel_deinit(struct channel *channel);

// NOT_ENDED unless the library has given up on this generation.
enum heap_ending channel_failure(const struct channel *channel);
