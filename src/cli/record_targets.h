// Chooses how `tperf record` reaches its targets: by events on whole CPUs with a scope, or by
// events that their tasks inherit.
#pragma once

#include "src/cli/record_options.h"
#include "src/profiling/perf/instance.h"

struct record_targets {
  int32_t command_pid;
  struct scope scope;
  VECTOR(int32_t) threads;
};

// Sets the context's scope and tasks, which then point into the targets and the options.
// `command_pid` is zero if there is no command.
bool record_targets_choose(struct record_targets *targets, const struct record_options *options,
                           pid_t command_pid, struct perf_context *context, struct error *error);
void record_targets_deinit(struct record_targets *targets);
