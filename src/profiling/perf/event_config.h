// The one place that validates a perf_event_config and gives it its defaults.
#pragma once

#include "src/profiling/capture/capture.h"
#include "src/profiling/perf/options.h"

struct event_config {
  struct capture_config capture;  // The rest points into its message, which always has a timebase.
  struct perf_options options;
  struct scope scope;
  uint32_t clear_period_ms;
  struct buffer warnings;  // Terminated strings, one after another.
};

// Instances with one seed and tracing session choose the same shard. `overrides` may be null. The
// config must be all zeros before, and needs a deinit whether or not this succeeds.
bool event_config_parse(struct event_config *config, const Pb__DataSourceConfig *source,
                        const struct perf_options *overrides, uint64_t shard_seed,
                        struct error *error);
void event_config_deinit(struct event_config *config);

// Appends the PacketDefaults that describe the config as it is in effect.
bool event_config_pack_defaults(const struct event_config *config, struct buffer *defaults);
