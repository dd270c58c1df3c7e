// What `tperf record` and `tperf heap` say on stderr when they have finished.
#pragma once

#include "src/profiling/perf/instance.h"
#include "src/report/analysis/suppressions.h"
#include "src/session/rotation.h"
#include "src/session/stop_choice.h"

struct record_summary {
  const struct profile *profile;
  struct sample_totals totals;
  struct capture_losses losses;
  const struct capture_outcome *capture;  // Of the first source that did not use BPF, if any.
  size_t bpf_sources;
  const char *output;
  const char *const *own_globs;  // As in a view.
  const struct rotation *rotation;
  uint64_t written_bytes;
  uint64_t duration_ms;
  enum stop_reason stop_reason;
  const struct error *perf_failure;  // As for stop_choice_print.
  const struct child *command;       // Null unless one source sampled a command, from start to end.
  uint64_t attached_cpu_ns;  // Zero unless one source sampled running processes, and no others.
  bool is_inherited;
  bool samples_others;  // Whether the losses include processes outside the target.
  bool has_priority;
  bool sees_only_user_time;
  bool has_missed_descendants;  // Whether some ran on after the command, unrecorded.
};

void record_summary_print(const struct record_summary *summary);

// For a command that has left processes running.
void record_summary_offer_wait(void);

// The part of the summary of `tperf heap` that follows its counts.
void record_summary_print_heap(const struct profile *profile, bool is_peak,
                               struct suppressions suppressions, const char *const *mine,
                               const char *output);
