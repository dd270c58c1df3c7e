// Our own options. They travel in DataSourceConfig.legacy_config as key=value words, because the
// stock CLI refuses fields that it does not know. docs/config.md explains each.
#pragma once

#include <stdint.h>

#include "src/base/error.h"
#include "src/base/vector.h"

enum {
  // A record's size has 16 bits, and this leaves room for what comes with the stack.
  MAX_STACK_BYTES = 65280,
  MAX_OPTIONS_BYTES = 16 * 1024,
};

struct perf_options {
  uint32_t stack_bytes;  // Zero if unset.
  char *cgroup;          // A glob, or null.
  VECTOR(int32_t) ancestors;
  char *symbol_folders;  // Separated by colons. Never null after parsing.
  bool inline_frames;
  bool off_cpu;
  uint64_t restart_bytes;  // Zero for never.
  uint64_t restart_ms;
};

// `text` may be null. The options need a deinit whether or not this succeeds.
bool perf_options_parse(struct perf_options *options, const char *text, struct error *error);
void perf_options_deinit(struct perf_options *options);

// The glob for a cgroup's path or name, which the caller frees. Null when out of memory.
char *perf_options_cgroup_pattern(const char *path);
