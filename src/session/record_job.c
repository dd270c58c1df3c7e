#include "src/session/record_job.h"

#include "src/cli/options/flag_words.h"

struct record_summary record_job_sum(const struct recording *recording) {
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

static void on_generated_code(struct perf_context *context, const struct process *process) {
  struct record_job *job = CONTAINER_OF(context, struct record_job, context);
  jit_files_note(&job->jit_files, &job->recording.loop, process);
}

bool record_job_start(struct record_job *job, struct error *error) {
  struct record_options *options = &job->options;
  struct recording *recording = &job->recording;
  recording->ending = options->ending;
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

bool record_job_run(struct record_job *job, int *status, struct error *error) {
  struct pid_list pids = {job->options.pids.items, job->options.pids.count};
  bool has_run = recording_run(&job->recording, pids, job->plan.duration_ms, status, error);
  attached_time_stop(&job->attached);
  return has_run;
}

void record_job_deinit(struct record_job *job) {
  recording_destroy_sources(&job->recording);
  jit_files_deinit(&job->jit_files);
  instance_context_deinit(&job->context.base);
  recording_deinit(&job->recording);
  record_plan_deinit(&job->plan);
  record_options_deinit(&job->options);
}
