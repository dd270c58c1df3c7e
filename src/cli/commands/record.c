// tperf record: hosts linux.perf instances that write into a file.
#include <inttypes.h>

#include "src/base/log.h"
#include "src/cli/commands/commands.h"
#include "src/session/record_job.h"

static void print_progress(const struct recording *recording) {
  struct sample_totals totals = record_job_sum(recording).totals;
  fprintf(stderr, "%" PRIu64 " samples, %" PRIu64 " lost", totals.written,
          totals.lost + totals.skipped);
}

static void summarize(const struct record_job *job) {
  const struct recording *recording = &job->recording;
  // The time that a command takes to save its data after Ctrl-C would look like missing samples.
  bool has_run_on = !run_control_is_undisturbed(&recording->control) &&
                    recording->unrecorded_ms > MAX(recording->duration_ms / 20, 20);
  bool is_whole = !has_run_on && job->context.is_of_new_processes &&
                  recording->instance_count == 1 && child_has_whole_usage(&recording->child);
  struct record_summary summary = record_job_sum(recording);
  summary.profile = &recording->part->profile;
  summary.own_globs = own_globs_for_view(&job->options.own_globs);
  summary.output = recording->part->output.name;
  summary.written_bytes = recording->written_bytes;
  summary.rotation = &recording->rotation;
  summary.duration_ms = recording->duration_ms;
  summary.command = is_whole ? &recording->child : NULL;
  summary.stop_reason = job->plan.stop_reason;
  summary.perf_failure = &job->plan.perf_failure;
  if (recording->instance_count == 1 && !job->options.tids.count && !job->options.cpus.count &&
      !job->options.patterns.count && !job->options.cgroup &&
      !perf_instance_descendants(instance_of(recording->instances->source)).existed)
    summary.attached_cpu_ns = job->attached.used_ns;
  summary.is_inherited = job->context.tasks.threads.count;
  summary.samples_others =
      summary.capture && !summary.stop_reason && !summary.is_inherited && !job->options.wants_all;
  summary.sees_only_user_time = job->context.tasks.sees_only_user_time;
  summary.has_priority = job->context.has_priority;
  summary.has_missed_descendants &=
      job->context.is_of_new_processes && recording_may_miss_descendants(recording);
  record_summary_print(&summary);
}

int record_main(int argc, char **argv) {
  struct record_job job = {.recording.print_progress = print_progress};
  struct error error;
  int status = EXIT_FAILURE;
  record_options_parse(&job.options, argc, argv, RECORD_TO_FILES);
  job.recording.is_quiet = job.options.is_quiet;
  job.recording.rotation = (struct rotation){job.options.rotate_ms, .keep = job.options.keep};
  if (!record_job_start(&job, &error) || !record_job_run(&job, &status, &error)) {
    log_line("%s", error.message);
  } else if (!job.options.is_quiet) {
    summarize(&job);
  }
  record_job_deinit(&job);
  return status;
}
