// Finds out whether perf events can serve a config, before anything is started that depends on it.
#pragma once

#include "src/profiling/capture/perf/access.h"

// Opens the config's events with the smallest rings, on whole CPUs or on ourselves, and closes them
// without having enabled them. `thread_count` is that of the targets.
bool trial_open_events(const struct capture_config *config, enum perf_access access,
                       size_t thread_count, struct error *error);
