// Our own options. They travel in DataSourceConfig.legacy_config as key=value words, because the
// stock CLI refuses fields that it does not know. docs/reference/config.md explains each.
#pragma once

#include "src/profiling/perf/event_config.h"

enum { MAX_OPTIONS_BYTES = 16 * 1024, MIN_STACK_OPTION = 64, MAX_STACK_OPTION = 8 * 1024 * 1024 };

// From CAPTURE_AUTO on, and then a null.
extern const char *const capture_method_names[];

// Sets the fields of the config that the words name. `text` may be null.
bool legacy_config_parse(struct event_config *config, const char *text, struct error *error);
// Copies those of the same fields that are set in `overrides`. Symbol folders are added.
bool legacy_config_override(struct event_config *config, const struct event_config *overrides,
                            struct error *error);

// The glob for a cgroup's path or name, which the caller frees. Null when out of memory.
char *legacy_config_cgroup_glob(const char *path);
