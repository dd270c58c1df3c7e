// The command line of `tperf record` and `tperf top`. It is the front end that fills linux.perf
// configs from flags.
#pragma once

#include "src/cli/options/event_text.h"
#include "src/cli/options/shared_flags.h"
#include "src/profiling/capture/perf/cpu_choice.h"
#include "src/session/perf_session.h"

enum { MAX_SAMPLED_EVENTS = 8 };

// The session's configs point into the rest.
struct record_options {
  struct perf_session session;
  own_globs own_globs;
  bool leaves_out_descendants;
  const char *config_path;
  bool is_config_text;

  struct event_config config;  // What all the sources share. With `config_path`, its overrides.
  struct event_text events[MAX_SAMPLED_EVENTS];  // Each is the timebase of a source.
  size_t event_count;
  struct event_text followers[MAX_EVENTS - 1];
  size_t follower_count;
  char *filter;
  uint32_t cpus[MAX_CPUS];
};

// Makes the session ready to run, but for its sink. The options must be all zeros before. A mistake
// ends the process.
void record_options_parse(struct record_options *options, int argc, char **argv, bool is_top);
