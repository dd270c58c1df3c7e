// tperf's own fields of a PerfSample, which docs/reference/trace.md explains. One that is zero is
// left out, but for the count.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "src/profiling/waits/wait_reason.h"

struct own_fields {
  enum wait_reason reason;
  bool has_count;
  uint64_t wait_count, queued_ns, length_ns, awake_ns;
  enum waker_kind waker;
  int32_t woken_tid;
  uint64_t task_count;
};
