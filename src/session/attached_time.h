// The CPU time that the processes of -p use during a session. A process's clock goes away with it,
// so the clocks are read on a timer. All zeros is a measurement that has not started.
#pragma once

#include <uv.h>

#include "src/profiling/process/scope.h"

struct attached_time {
  struct pid_list pids;
  uint64_t *last_ns;  // For each pid. Zero once that process has gone.
  uint64_t used_ns;
  uv_timer_t *timer;
};

// If memory is short, the time stays zero.
void attached_time_start(struct attached_time *time, uv_loop_t *loop, struct pid_list pids);
// Takes a last reading. `used_ns` stays valid.
void attached_time_stop(struct attached_time *time);
