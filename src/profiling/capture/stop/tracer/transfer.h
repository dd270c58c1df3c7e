// The rest of a write or a read that would have gone on to its end, had we not stopped the thread.
#pragma once

#include <sys/uio.h>

#include "src/base/vector.h"
#include "src/profiling/capture/stop/tracer/machine.h"

struct transfer {
  struct system_call next;  // It takes one buffer, so it may be another call than the thread's own.
  int buffer_argument;      // The length is the next.
  VECTOR(struct iovec) parts;
  size_t next_part;
  int64_t done_bytes;
};

bool transfer_is_call(int64_t number);

// For such a call that has returned a count. False if it would have done so without us. `memory` is
// the process's file of that name. It needs transfer_deinit() either way.
bool transfer_plan(struct transfer *transfer, pid_t tid, const struct system_call *call,
                   int memory);

// Counts what a call has transferred, and prepares the next. False if that was all.
bool transfer_advance(struct transfer *transfer, size_t bytes);

void transfer_deinit(struct transfer *transfer);
