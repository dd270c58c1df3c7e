// For off-CPU time: the waits of threads that were blocked already when the recording began. No
// event gives their stacks, so these come from /proc, and each wait counts from the start. It
// belongs to the loop thread.
#pragma once

#include "src/profiling/perf/intake.h"

// All zeros, but for the start, is a fresh one.
struct earlier_waits {
  uint64_t start_ns;               // Of the recording, on the config's clock.
  bool is_listed;                  // The caller sets it if no thread can have been waiting.
  VECTOR(struct task_id) threads;  // That remain to be looked at. The caller frees them.
};

// As a capture_sink's `read_blocked`. Before, the sample has only the thread's id, and perhaps its
// process's.
bool earlier_waits_read_thread(struct intake *intake, struct sample *sample, struct buffer *copy);

// Looks at the threads in scope, a few milliseconds' worth at a time. True when done. The process
// table must have finished its scan.
bool earlier_waits_find(struct earlier_waits *waits, struct intake *intake);
