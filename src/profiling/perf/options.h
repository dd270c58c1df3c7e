// Our own options. They travel in DataSourceConfig.legacy_config as key=value words, because the
// stock CLI refuses fields that it does not know. docs/reference/config.md explains each.
#pragma once

#include "src/base/error.h"
#include "src/base/vector.h"
#include "src/profiling/capture/capture.h"
#include "src/profiling/helper/protocol.h"

enum { MAX_OPTIONS_BYTES = 16 * 1024, MIN_STACK_OPTION = 64, MAX_STACK_OPTION = 8 * 1024 * 1024 };

// From CAPTURE_AUTO on, and then a null.
extern const char *const capture_method_names[];

struct perf_options {
  enum capture_method capture;
  uint32_t stack_bytes;  // Zero if unset.
  char *cgroup;          // A glob, or null.
  VECTOR(int32_t) ancestors;
  char symbol_folders[MAX_SYMBOL_FOLDERS_BYTES];  // Each is followed by a colon.
  bool hides_inlined;
  bool hides_runtimes;
  bool off_cpu;
  bool wall;
  uint64_t restart_bytes;  // Zero for never.
  uint64_t restart_ms;
};

// `text` may be null. The options need a deinit whether or not this succeeds.
bool perf_options_parse(struct perf_options *options, const char *text, struct error *error);
// Applies those that `tperf record` has flags for, where they are set. Symbol folders are added.
bool perf_options_override(struct perf_options *options, const struct perf_options *flags,
                           struct error *error);
void perf_options_deinit(struct perf_options *options);

// The glob for a cgroup's path or name, which the caller frees. Null when out of memory.
char *perf_options_cgroup_pattern(const char *path);
