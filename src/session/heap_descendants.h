// Finds out whether the command of `tperf heap` has left a process running. Its orphans are no
// longer below us, and no kernel events follow them, so they are known by the profiler's library
// or by its variable in their environment. It is for the loop thread.
#pragma once

#include "src/profiling/memory/registry.h"

// `command_age_ms` is how long ago the command started.
bool heap_descendants_are_running(const struct heap_registry *registry, const char *socket_name,
                                  uint64_t command_age_ms);
