// What `tperf record` and `tperf top` share: linux.perf instances for the targets and events of a
// command line.
#pragma once

#include "src/cli/commands/record_summary.h"
#include "src/launch/jit_files.h"
#include "src/session/attached_time.h"
#include "src/session/record_plan.h"

// The caller sets the options and its part of the recording, and zeroes the rest.
struct record_job {
  struct record_options options;
  struct record_plan plan;
  struct perf_context context;
  struct recording recording;
  struct attached_time attached;
  struct jit_files jit_files;
};

// It needs a deinit whether or not this succeeds.
bool record_job_start(struct record_job *job, struct error *error);
// As recording_run.
bool record_job_run(struct record_job *job, int *status, struct error *error);
void record_job_deinit(struct record_job *job);

// The totals and losses so far, and how the samples are captured.
struct record_summary record_job_sum(const struct recording *recording);
