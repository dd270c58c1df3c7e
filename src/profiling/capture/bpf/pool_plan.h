// How much memory a config gets for its stacks and its samples.
#pragma once

#include "src/profiling/capture/capture.h"

struct pool_plan {
  uint32_t block_count;     // For all CPUs together.
  uint32_t max_copy_bytes;  // The longest copy.
  size_t ring_bytes;        // For each CPU.
};

struct pool_plan pool_plan_for(const struct capture_config *config, size_t cpu_count,
                               uint64_t machine_bytes);
