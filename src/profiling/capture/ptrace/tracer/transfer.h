// The rest of a write or a read that would have gone on to its end, had we not stopped the thread.
#pragma once

#include <sys/uio.h>

#include "src/base/vector.h"
#include "src/profiling/capture/ptrace/tracer/machine.h"

struct transfer {
  const struct transfer_form *form;
  VECTOR(struct iovec) parts;
  size_t next_part;
  int64_t done_bytes;
};

bool transfer_is_call(int64_t number);

// For such a call that has returned a count. False if it would have done so without us. `memory` is
// the process's file of that name. It needs transfer_deinit() either way.
bool transfer_plan(struct transfer *transfer, pid_t tid, const struct system_call *call,
                   int memory);

// Counts what a call has transferred. False if that was all.
bool transfer_advance(struct transfer *transfer, size_t bytes);

// Changes the thread's own call into one for the next part. It is always the same kind of call,
// which the thread's seccomp filter allows. Its arguments may take memory just below `free_top`.
bool transfer_prepare_call(const struct transfer *transfer, pid_t tid, uint64_t free_top,
                           struct system_call *call);

void transfer_deinit(struct transfer *transfer);
