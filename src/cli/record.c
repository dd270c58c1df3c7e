// tperf record: hosts linux.perf instances that write into a file.
#include <inttypes.h>

#include "src/base/log.h"
#include "src/cli/attached_time.h"
#include "src/cli/commands.h"
#include "src/cli/flag_words.h"
#include "src/cli/jit_files.h"
#include "src/cli/record_plan.h"
#include "src/cli/record_summary.h"

struct job {
  struct record_options options;
  struct record_plan plan;
  struct perf_context context;
  struct recording recording;
  struct attached_time attached;
  struct jit_files jit_files;
};

static struct record_summary sum_sources(const struct recording *recording) {
  struct record_summary sum = {0};
  for (size_t i = 0; i < recording->instance_count; i++) {
    const struct instance *instance = instance_of(recording->instances[i].source);
    sum.totals.written += instance->totals.written;
    sum.totals.skipped += instance->totals.skipped;
    sum.totals.lost += instance->totals.lost;
    sum.losses.missed_periods += perf_instance_losses(instance).missed_periods;
    sum.losses.skipped_samples += perf_instance_losses(instance).skipped_samples;
    const struct capture_outcome *capture = perf_instance_capture(instance);
    sum.bpf_sources += capture->method == CAPTURE_BPF;
    if (!sum.capture && capture->method != CAPTURE_BPF) sum.capture = capture;
    sum.losses.throttled_ns += perf_instance_losses(instance).throttled_ns;
    sum.has_missed_descendants |= perf_instance_descendants(instance).ran_on;
  }
  return sum;
}

static void print_progress(const struct recording *recording) {
  struct sample_totals totals = sum_sources(recording).totals;
  fprintf(stderr, "%" PRIu64 " samples, %" PRIu64 " lost", totals.written,
          totals.lost + totals.skipped);
}

static void on_generated_code(struct perf_context *context, const struct process *process) {
  struct job *job = CONTAINER_OF(context, struct job, context);
  jit_files_note(&job->jit_files, &job->recording.loop, process);
}

static bool start(struct job *job, struct error *error) {
  struct record_options *options = &job->options;
  struct recording *recording = &job->recording;
  job->context.overrides = &options->overrides;
  job->context.on_generated_code = on_generated_code;
  if (!record_plan_choose_sources(&job->plan, options, error)) return false;
  recording->traces_command = job->plan.stop_reason && !record_options_attach(options);
  if ((record_plan_wants_jit_names(&job->plan, options) && !jit_files_init(&job->jit_files) &&
       !error_out_of_memory(error)) ||
      !recording_prepare(recording, options->output, options->command, job->jit_files.variables,
                         error) ||
      !perf_context_init(&job->context.base, &recording->loop, error) ||
      !record_plan_choose_targets(&job->plan, options, recording->child.pid, &job->context, error))
    return false;
  job->context.traced.parent_socket = recording->child.tracer;
  VECTOR_EACH (source, &job->plan.sources) {
    if (recording_add_source(recording, &job->context.base, *source, error)) continue;
    if (!options->config_path)
      flag_words_translate(error, options, source - job->plan.sources.items);
    return false;
  }
  attached_time_start(&job->attached, &recording->loop,
                      (struct pid_list){options->pids.items, options->pids.count});
  return true;
}

static void summarize(const struct job *job) {
  const struct recording *recording = &job->recording;
  // The time that a command takes to save its data after Ctrl-C would look like missing samples.
  bool has_run_on = !run_control_is_undisturbed(&recording->control) &&
                    recording->unrecorded_ms > MAX(recording->duration_ms / 20, 20);
  bool is_whole = !has_run_on && job->context.is_of_new_processes &&
                  recording->instance_count == 1 && child_has_whole_usage(&recording->child);
  struct record_summary summary = sum_sources(recording);
  summary.profile = &recording->profile;
  summary.output = recording->output.name;
  summary.written_bytes = recording->file.written_bytes;
  summary.duration_ms = recording->duration_ms;
  summary.command = is_whole ? &recording->child : NULL;
  summary.stop_reason = job->plan.stop_reason;
  if (recording->instance_count == 1 && !job->options.tids.count && !job->options.cpus.count &&
      !job->options.patterns.count && !job->options.cgroup &&
      !perf_instance_descendants(instance_of(recording->instances->source)).were_born)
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
  struct job job = {.recording.print_progress = print_progress};
  struct error error;
  int status = EXIT_FAILURE;
  record_options_parse(&job.options, argc, argv);
  job.recording.is_quiet = job.options.is_quiet;
  job.recording.ending = job.options.ending;
  struct pid_list pids = {job.options.pids.items, job.options.pids.count};
  bool has_run = start(&job, &error) &&
                 recording_run(&job.recording, pids, job.plan.duration_ms, &status, &error);
  attached_time_stop(&job.attached);
  if (!has_run) {
    log_line("%s", error.message);
  } else if (!job.options.is_quiet) {
    summarize(&job);
  }
  recording_destroy_sources(&job.recording);
  jit_files_deinit(&job.jit_files);
  instance_context_deinit(&job.context.base);
  recording_deinit(&job.recording);
  record_plan_deinit(&job.plan);
  record_options_deinit(&job.options);
  return status;
}
