// What `tperf record` says on stderr when it has finished.
#pragma once

#include <sys/resource.h>

#include "src/profiling/perf/entries.h"
#include "src/profiling/perf/instance.h"
#include "src/report/profile.h"

struct record_summary {
  const struct profile *profile;
  struct sample_books books;
  const char *output;
  uint64_t written_bytes;
  uint64_t duration_ms;
  const struct rusage *usage;  // Null unless one source sampled a command, from start to end.
  bool is_inherited;
  bool sees_only_user_time;
};

void record_summary_print(const struct record_summary *summary);
