// tperf record: hosts linux.perf instances that write into a file.
#include <inttypes.h>

#include "src/base/log.h"
#include "src/cli/commands.h"
#include "src/cli/record_plan.h"
#include "src/cli/record_summary.h"
#include "src/cli/record_targets.h"
#include "src/cli/recording.h"
#include "src/tracing/wire.h"

struct job {
  struct record_options options;
  struct record_plan plan;
  struct record_targets targets;
  struct perf_context context;
  struct recording recording;
};

static struct sample_totals sum_totals(const struct recording *recording) {
  struct sample_totals sum = {0};
  for (size_t i = 0; i < recording->instance_count; i++) {
    const struct sample_totals *totals = perf_instance_totals(recording->instances[i].source);
    sum.written += totals->written;
    sum.skipped += totals->skipped;
    sum.lost += totals->lost;
    sum.missed_periods += totals->missed_periods;
    sum.throttled_ns += totals->throttled_ns;
  }
  return sum;
}

static void print_progress(const struct recording *recording) {
  struct sample_totals totals = sum_totals(recording);
  fprintf(stderr, "%" PRIu64 " samples, %" PRIu64 " lost", totals.written,
          totals.lost + totals.skipped);
}

static bool start(struct job *job, struct error *error) {
  struct record_options *options = &job->options;
  struct recording *recording = &job->recording;
  if (!record_plan_make(&job->plan, options, error) ||
      !recording_prepare(recording, options->output, options->command, NULL, error) ||
      !perf_context_init(&job->context, &recording->loop, error))
    return false;
  job->context.hides_refusals = true;
  if (!record_targets_choose(&job->targets, options, recording->child.pid, &job->context, error))
    return false;
  VECTOR_EACH (planned, &job->plan.sources) {
    Pb__DataSourceConfig config = PB__DATA_SOURCE_CONFIG__INIT;
    WIRE_SET(config, perf_event_config,
             ((ProtobufCBinaryData){planned->event_config.size, planned->event_config.data}));
    config.legacy_config = (char *)planned->options.data;
    if (!recording_add_source(recording, perf_instance_start, &job->context, config,
                              &job->context.refusal, error))
      return false;
  }
  return true;
}

static void summarize(const struct job *job) {
  const struct recording *recording = &job->recording;
  // The kernel does not count the time of descendants that we ended together with their parent.
  bool is_whole = job->context.is_of_new_processes && recording->instance_count == 1 &&
                  !recording->child.family.count;
  record_summary_print(
      &(struct record_summary){&recording->profile, sum_totals(recording), recording->output.name,
                               recording->file.written_bytes, recording->duration_ms,
                               is_whole ? &recording->child.usage : NULL,
                               job->context.tasks.threads.count, job->context.sees_only_user_time});
}

int record_main(int argc, char **argv) {
  struct job job = {.recording.print_progress = print_progress};
  struct error error;
  int status = EXIT_FAILURE;
  record_options_parse(&job.options, argc, argv);
  job.recording.is_quiet = job.options.is_quiet;
  struct pid_list pids = {job.options.pids.items, job.options.pids.count};
  if (!start(&job, &error) ||
      !recording_run(&job.recording, pids, job.plan.duration_ms, &status, &error)) {
    log_line("%s", error.message);
  } else if (!job.options.is_quiet) {
    summarize(&job);
  }
  recording_destroy_sources(&job.recording);
  perf_context_deinit(&job.context);
  recording_deinit(&job.recording);
  record_targets_deinit(&job.targets);
  record_plan_deinit(&job.plan);
  record_options_deinit(&job.options);
  return status;
}
