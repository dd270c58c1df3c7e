// tperf record: hosts linux.perf instances that write into a file.
#include <inttypes.h>

#include "src/base/log.h"
#include "src/cli/commands.h"
#include "src/cli/record_plan.h"
#include "src/cli/record_summary.h"

struct job {
  struct record_options options;
  struct record_plan plan;
  struct perf_context context;
  struct recording recording;
};

static struct record_summary sum_sources(const struct recording *recording) {
  struct record_summary sum = {0};
  for (size_t i = 0; i < recording->instance_count; i++) {
    const struct instance *instance = instance_of(recording->instances[i].source);
    sum.totals.written += instance->totals.written;
    sum.totals.skipped += instance->totals.skipped;
    sum.totals.lost += instance->totals.lost;
    sum.losses.missed_periods += perf_instance_losses(instance).missed_periods;
    sum.losses.throttled_ns += perf_instance_losses(instance).throttled_ns;
    sum.has_missed_descendants |= perf_instance_has_live_descendants(instance);
  }
  return sum;
}

static void print_progress(const struct recording *recording) {
  struct sample_totals totals = sum_sources(recording).totals;
  fprintf(stderr, "%" PRIu64 " samples, %" PRIu64 " lost", totals.written,
          totals.lost + totals.skipped);
}

static bool start(struct job *job, struct error *error) {
  struct record_options *options = &job->options;
  struct recording *recording = &job->recording;
  job->context.overrides = &options->overrides;
  if (!record_plan_choose_sources(&job->plan, options, error) ||
      !recording_prepare(recording, options->output, options->command, NULL, error) ||
      !perf_context_init(&job->context.base, &recording->loop, error) ||
      !record_plan_choose_targets(&job->plan, options, recording->child.pid, &job->context, error))
    return false;
  VECTOR_EACH (source, &job->plan.sources) {
    if (!recording_add_source(recording, &job->context.base, *source, error)) return false;
  }
  return true;
}

static void summarize(const struct job *job) {
  const struct recording *recording = &job->recording;
  bool is_whole = job->context.is_of_new_processes && recording->instance_count == 1 &&
                  child_has_whole_usage(&recording->child);
  struct record_summary sum = sum_sources(recording);
  record_summary_print(&(struct record_summary){
      &recording->profile, sum.totals, sum.losses, recording->output.name,
      recording->file.written_bytes, recording->duration_ms,
      is_whole ? &recording->child.usage : NULL, job->context.tasks.threads.count,
      job->context.tasks.sees_only_user_time,
      sum.has_missed_descendants && job->context.is_of_new_processes &&
          recording_may_miss_descendants(recording)});
}

int record_main(int argc, char **argv) {
  struct job job = {.recording.print_progress = print_progress};
  struct error error;
  int status = EXIT_FAILURE;
  record_options_parse(&job.options, argc, argv);
  job.recording.is_quiet = job.options.is_quiet;
  job.recording.ending = job.options.ending;
  struct pid_list pids = {job.options.pids.items, job.options.pids.count};
  if (!start(&job, &error) ||
      !recording_run(&job.recording, pids, job.plan.duration_ms, &status, &error)) {
    log_line("%s", error.message);
  } else if (!job.options.is_quiet) {
    summarize(&job);
  }
  recording_destroy_sources(&job.recording);
  instance_context_deinit(&job.context.base);
  recording_deinit(&job.recording);
  record_plan_deinit(&job.plan);
  record_options_deinit(&job.options);
  return status;
}
