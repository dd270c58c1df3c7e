// The one place that validates a perf_event_config and gives it its defaults.
#pragma once

#include <time.h>

#include "protos/config.pb-c.h"
#include "src/profiling/capture/event_spec.h"
#include "src/profiling/perf/options.h"
#include "src/profiling/process/scope.h"

// The timebase and its followers. A PMU has far fewer counters.
enum { MAX_EVENTS = 64 };

struct event_config {
  Pb__PerfEventConfig *message;  // The rest points into it. It always has a timebase.
  struct perf_options options;
  VECTOR(struct event_spec) events;  // The timebase first. Not yet resolved.

  // Exactly one of these is not zero.
  uint64_t frequency;
  uint64_t period;
  uint32_t poll_period_ms;

  clockid_t clock;
  uint32_t read_period_ms;
  uint32_t ring_pages;  // Zero if unset.
  uint32_t clear_period_ms;
  uint32_t stop_timeout_ms;

  bool has_scope;  // Without one, samples are only counters and no process is followed.
  struct scope scope;
  bool kernel_frames;
  Pb__UnwindMode user_frames;  // Never UNWIND_UNKNOWN.

  struct buffer warnings;  // Terminated strings, one after another.
};

// Instances with one seed and tracing session choose the same shard. The config must be all zeros
// before, and needs a deinit whether or not this succeeds.
bool event_config_parse(struct event_config *config, const Pb__DataSourceConfig *source,
                        uint64_t shard_seed, struct error *error);
void event_config_deinit(struct event_config *config);

// Appends the PacketDefaults that describe the config as it is in effect.
bool event_config_pack_defaults(const struct event_config *config, struct buffer *defaults);

static inline bool event_config_has_user_frames(const struct event_config *config) {
  return config->user_frames != PB__UNWIND_MODE__UNWIND_SKIP;
}

static inline bool event_config_copies_stacks(const struct event_config *config) {
  return config->user_frames == PB__UNWIND_MODE__UNWIND_DWARF ||
         config->user_frames == PB__UNWIND_MODE__UNWIND_FRAME_POINTER;
}
