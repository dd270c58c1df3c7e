// The command line of `tperf record`.
#pragma once

#include "protos/config.pb-c.h"
#include "src/base/vector.h"
#include "src/cli/options/event_text.h"
#include "src/cli/options/own_globs.h"
#include "src/profiling/perf/event_config.h"
#include "src/session/run_control.h"

enum { MAX_SAMPLED_EVENTS = 8 };

struct record_options {
  const char *output;
  uint64_t duration_ms;  // Zero for no limit.
  uint64_t rotate_ms;
  uint64_t keep;
  struct ending_options ending;
  bool is_quiet;
  own_globs own_globs;

  char **command;  // Null if none. With another target, it only sets how long to record.
  VECTOR(int32_t) pids;
  VECTOR(int32_t) tids;  // Those that -p named.
  VECTOR(int32_t)
  partial_pids;             // Their processes, which are among `pids`, unless they were named too.
  VECTOR(int32_t) parents;  // Those among `pids` whose descendants are wanted too.
  VECTOR(char *) patterns;
  char *cgroup;  // A glob.
  bool wants_all;
  bool wants_inherit;
  bool leaves_out_descendants;

  const char *config_path;
  bool is_config_text;

  // Without a config:
  struct event_text
      events[MAX_SAMPLED_EVENTS];  // Each is a source. With none, the first is all zeros.
  size_t event_count;
  struct event_text followers[MAX_EVENTS - 1];
  size_t follower_count;
  char *filter;
  uint64_t frequency;
  uint64_t period;
  Pb__UnwindMode unwind;
  bool kernel_frames;
  uint32_t ring_pages;
  VECTOR(uint32_t) cpus;

  struct perf_options overrides;  // With or without one.
};

enum record_purpose { RECORD_TO_FILES, RECORD_FOR_TOP };

// The options must be all zeros before. A mistake ends the process.
void record_options_parse(struct record_options *options, int argc, char **argv,
                          enum record_purpose purpose);
void record_options_deinit(struct record_options *options);

// Whether it names targets other than by running them.
static inline bool record_options_attach(const struct record_options *options) {
  return options->pids.count || options->patterns.count || options->cgroup || options->wants_all;
}
