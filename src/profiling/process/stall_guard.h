// Lets proc_file.c, and nothing else, make a call that another user can stall for ever. A process
// that waits for a hung file system can hold the locks that its /proc files need, and no signal
// that we survive ends a wait for them.
//
// Handing each call to a worker would cost two waits for a CPU, on a busy machine longer than a
// short process lives. So the loop thread makes the call itself, on a side stack. If the call
// sleeps for 50 to 100 ms, a watching thread takes over the caller's stack, and is the loop thread
// from then on.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { STALL_GUARD_DATA_BYTES = 256 };

struct guarded_call {
  uint64_t key;  // While a call with this key is stalled, others with it fail at once.
  // Works on a copy of the data, which must not point to what the caller keeps.
  void (*run)(void *data);
  // Frees what `run` has left in the copy, when a call that was given up ends after all.
  void (*discard)(void *data);
};

// Copies the data back after the call. False if it was given up, and the data is unchanged.
bool stall_guard_run(struct guarded_call call, void *data, size_t size);
