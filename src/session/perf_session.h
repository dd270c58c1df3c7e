// A session of linux.perf sources: it plans their capture, and aims them at the user's targets.
#pragma once

#include "src/launch/jit_files.h"
#include "src/launch/runtime_switches.h"
#include "src/profiling/perf/instance.h"
#include "src/session/session.h"

// Running processes. With none, the target is the command, or else each config's own scope.
struct perf_targets {
  pid_vector pids;
  pid_vector tids;          // The threads that were named by themselves.
  pid_vector partial_pids;  // Those among `pids` of which only `tids` are wanted.
  pid_vector parents;       // Those among `pids` whose descendants are wanted too.
  VECTOR(char *) patterns;
  char *cgroup;  // A glob.
  bool wants_all;
};

struct perf_session {
  // The caller sets these, and zeroes the rest:
  struct session base;
  struct perf_targets targets;
  bool wants_inherit;  // Events on the targets' tasks, even if we may use whole CPUs.
  VECTOR(struct event_config) configs;

  struct perf_context context;
  pid_vector threads;       // Those that get inherited events at the start.
  uint64_t targets_cpu_ns;  // What the targets' `pids` have used while we sampled.
  uint64_t *last_cpu_ns;    // For each of those. Zero once it has gone.
  uv_timer_t *cpu_timer;
  struct jit_files jit_files;
  bool wants_jit_names;
  struct runtime_switches switches;
};

// Adds a copy of a config that owns no memory. Null on failure.
struct event_config *perf_session_add_config(struct perf_session *perf, struct event_config config,
                                             struct error *error);
// Adds each linux.perf source of a session config. `overrides` is as for event_config_parse.
bool perf_session_load_configs(struct perf_session *perf, const char *path, bool is_text,
                               const struct event_config *overrides, struct error *error);

// As session_run. It also frees the targets and the configs.
int perf_session_run(struct perf_session *perf);

// Over all sources, so far.
struct sample_totals perf_session_totals(const struct session *session);

static inline bool perf_targets_exist(const struct perf_targets *targets) {
  return targets->pids.count || targets->patterns.count || targets->cgroup || targets->wants_all;
}
