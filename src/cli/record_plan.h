// The data sources that `tperf record` starts, from its flags or from a session config.
#pragma once

#include "src/base/buffer.h"
#include "src/cli/record_options.h"

struct planned_source {
  struct buffer event_config;  // An encoded PerfEventConfig.
  struct buffer options;       // Its legacy_config, with a terminator.
};

struct record_plan {
  VECTOR(struct planned_source) sources;
  uint64_t duration_ms;
};

// The plan must be all zeros before, and needs a deinit whether or not this succeeds.
bool record_plan_make(struct record_plan *plan, struct record_options *options,
                      struct error *error);
void record_plan_deinit(struct record_plan *plan);
