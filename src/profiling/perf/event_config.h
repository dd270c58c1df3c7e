// The config of one linux.perf data source. There are two front ends that fill it: this file, from
// the bytes of a session config, and `tperf`, from its flags.
#pragma once

#include "src/profiling/common/frame_options.h"
#include "src/profiling/common/labels.h"
#include "src/profiling/perf/capture_plan.h"
#include "src/profiling/process/family.h"

struct event_config {
  struct capture_config capture;
  struct frame_options frames;
  struct labels labels;
  struct scope scope;
  bool is_of_new_processes;  // Whether the scope's ancestors have no descendants yet.
  struct capture_plan plan;  // The host makes it, between the front end and the start.

  uint32_t clear_period_ms;  // How old the unwinder's caches may get.
  uint32_t max_memory_kb;    // Zero for no limit, as in the next three.
  uint64_t max_queued_kb;
  uint64_t restart_bytes;  // How often interning restarts in a buffer that may wrap.
  uint64_t restart_ms;
  struct buffer warnings;  // Terminated strings, one after another.

  // What the fields above point into, if they were parsed.
  Pb__PerfEventConfig *message;
  char *cgroup_glob;
  pid_vector ancestors;
};

// Whole stacks of every process, with no event and no rate yet.
struct event_config event_config_defaults(void);
void event_config_deinit(struct event_config *config);

// Adds the timebase, and after that each follower. An empty event is the default: the CPU clock, or
// for `off_cpu` each switch. The config then points into the event.
bool event_config_add_event(struct event_config *config, const Pb__Follower *event,
                            struct error *error);

// Instances with one seed and tracing session choose the same shard. `overrides` may be null, and
// is as for legacy_config_override. The config needs a deinit whether or not this succeeds.
bool event_config_parse(struct event_config *config, const Pb__DataSourceConfig *source,
                        const struct event_config *overrides, uint64_t shard_seed,
                        struct error *error);

// Appends the PacketDefaults that describe the config as it is in effect, once its capture is open.
bool event_config_pack_defaults(const struct event_config *config, struct buffer *defaults);
