// What `tperf record` records: its data sources, from its flags or from a session config, and how
// it reaches its targets.
#pragma once

#include "protos/session.pb-c.h"
#include "src/cli/options/record_options.h"
#include "src/profiling/perf/instance.h"
#include "src/session/recording.h"
#include "src/session/stop_choice.h"

// All zeros is an empty plan.
struct record_plan {
  Pb__TraceConfig *session;                      // Null without a config.
  struct buffer from_flags[MAX_SAMPLED_EVENTS];  // Each an encoded PerfEventConfig, in that case.
  VECTOR(Pb__DataSourceConfig) sources;
  uint64_t duration_ms;
  enum stop_reason stop_reason;
  struct error perf_failure;  // With STOP_FOR_FAILURE.
  int32_t command_pid;
  struct scope scope;
  VECTOR(int32_t) threads;
};

bool record_plan_choose_sources(struct record_plan *plan, struct record_options *options,
                                struct error *error);
// Sets the context's scope and tasks, which then point into the plan and the options. `command_pid`
// is zero if there is no command.
bool record_plan_choose_targets(struct record_plan *plan, const struct record_options *options,
                                pid_t command_pid, struct perf_context *context,
                                struct error *error);

// Whether the target is a command, and a source of the plan would name its generated code.
bool record_plan_wants_jit_names(const struct record_plan *plan,
                                 const struct record_options *options);

void record_plan_deinit(struct record_plan *plan);
