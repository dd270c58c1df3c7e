// Pushes the captured samples through the real queue, unwinder thread and sample writer, as fast as
// they go, and starting cold.
#pragma once

#include "test/bench/recorded.h"

// Nanoseconds of each thread's CPU time for one sample.
struct thread_costs {
  double loop_ns;
  double unwinder_ns;
};

struct thread_costs saturation_measure(const struct recorded *recorded);
