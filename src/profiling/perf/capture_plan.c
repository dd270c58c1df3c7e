#include "src/profiling/perf/capture_plan.h"

#include <errno.h>

#include "src/profiling/capture/bpf/copier.h"
#include "src/profiling/capture/bpf/program.h"
#include "src/profiling/capture/perf/kernel_limits.h"
#include "src/profiling/capture/perf/perf_capture.h"
#include "src/profiling/capture/perf/trial.h"
#include "src/profiling/capture/ptrace/stop_capture.h"
#include "src/profiling/capture/ptrace/trace_access.h"
#include "src/profiling/process/family.h"
#include "src/profiling/runtimes/runtimes.h"

// On a busy machine threads get their CPU at the scheduler's ticks, so a round rate would meet each
// at the same points of its work. This one drifts through a period three times a second.
enum { DEFAULT_FREQUENCY = 997 };

static bool may_trace(struct pid_list pids, struct error *error) {
  for (size_t i = 0; i < pids.count; i++)
    if (!trace_access_check(pids.items[i], error)) return false;
  return pids.count || trace_access_check_children(error);
}

// For a user who may use perf events. If they do not serve, this gives the plan the reason.
static bool do_events_serve(struct capture_plan *plan, const struct capture_config *config,
                            enum perf_access access, const pid_vector *processes) {
  size_t thread_count = !processes->count;
  VECTOR_EACH (pid, processes)
    PROC_EACH (tid, &(struct proc){0}, *pid) thread_count++;
  plan->stop_reason = STOP_FOR_FAILURE;
  return trial_open_events(config, access, thread_count, &plan->obstacle) ||
         capture_config_word_error(config, &plan->obstacle);
}

// For a config that leaves the choice to us, and that stopping could serve.
static bool stop_if_needed(struct capture_plan *plan, const struct capture_config *config,
                           const struct capture_targets *targets, struct error *error) {
  bool has_waits = capture_config_has_waits(config);
  enum perf_access access = access_find(),
                   needed = has_waits ? ACCESS_OWN_TASKS : ACCESS_OWN_USER_TIME;
  struct error perf_refusal, trace_refusal;
  if (access < needed) {
    access_explain(access ? EACCES : errno, needed, &perf_refusal);
    *plan = (struct capture_plan){CAPTURE_STOP, .stop_reason = STOP_FOR_LACK_OF_RIGHTS};
    error_set(&plan->obstacle,
              has_waits ? "perf events would not show us waits" : "we may not use perf events");
    return may_trace(targets->pids, &trace_refusal) ||
           error_set(error, "%.300s. Nor can we use perf events: %.300s", trace_refusal.message,
                     perf_refusal.message);
  }
  pid_vector processes = {0};
  bool has_memory = pid_vector_append(&processes, targets->pids) &&
                    family_add_descendants(&(struct proc){0}, targets->parents, &processes);
  if (!do_events_serve(plan, config, access, &processes) &&
      (config->off_cpu || capture_config_period_ns(config) >= NS_PER_S / STOP_MAX_FREQUENCY) &&
      may_trace(targets->pids, &trace_refusal))
    plan->method = CAPTURE_STOP;
  VECTOR_FREE(&processes);
  return has_memory || error_out_of_memory(error);
}

// Stops are no more frequent than they would be in a capture of their own.
static void plan_mixing(struct capture_plan *plan, const struct capture_config *config,
                        const struct capture_targets *targets, bool has_rate) {
  uint64_t period_ns = capture_config_period_ns(config);
  if (!targets->wants_runtimes || config->user_frames != PB__UNWIND_MODE__UNWIND_DWARF) return;
  plan->mixed.samples_per_stop =
      config->off_cpu ? 1
                      : howmany(NS_PER_S / (has_rate ? STOP_MAX_FREQUENCY : STOP_DEFAULT_FREQUENCY),
                                MAX(period_ns, 1));
  plan->needs_parent_tracer = trace_access_needs_ancestor() && !bpf_sampler_may_load();
}

bool capture_plan_make(struct capture_plan *plan, struct capture_config *config,
                       const struct capture_targets *targets, struct error *error) {
  bool has_rate = config->frequency || config->period || config->poll_period_ms;
  if (!has_rate) {
    // The kernel lowers its limit by itself when a PMU's interrupts are slow.
    int64_t limit = kernel_setting("max_sample_rate");
    config->frequency = limit > 0 ? MIN(limit, DEFAULT_FREQUENCY) : DEFAULT_FREQUENCY;
  }
  bool is_auto = config->method <= CAPTURE_AUTO;
  *plan = (struct capture_plan){.method = is_auto ? CAPTURE_BPF : config->method};
  plan->expected_runtime = targets->wants_runtimes ? targets->expected_runtime : RUNTIME_NONE;
  if (is_auto && targets->may_stop && !config->ring_pages && !stop_capture_find_obstacle(config)) {
    if (!stop_if_needed(plan, config, targets, error)) return false;
    if (plan->method != CAPTURE_STOP) plan_mixing(plan, config, targets, has_rate);
  }
  plan->needs_parent_tracer |= plan->method == CAPTURE_STOP;
  if (plan->method == CAPTURE_STOP && (!has_rate || config->off_cpu))
    config->frequency = STOP_DEFAULT_FREQUENCY;
  return true;
}

// `is_usable` says whether BPF would have served the config, had the machine allowed it.
static bool open_with_bpf(struct capture *capture, struct capture_plan *plan,
                          const struct capture_config *config, bool *is_usable) {
  const char *obstacle =
      plan->method == CAPTURE_PERF ? "perf's copy was asked for" : bpf_copier_find_obstacle(config);
  if (obstacle) return error_set(&plan->obstacle, "%s", obstacle);
  bool has_copier;
  if (perf_capture_open_events(capture, bpf_copier_create, &has_copier, &plan->obstacle)) {
    if (plan->expected_runtime)
      capture->operations->expect_runtime(capture, plan->expected_runtime);
    return true;
  }
  // Some kinds of tracepoint, such as a kprobe, take no program of ours.
  const struct event_spec *timebase = config->events.items;
  *is_usable = !has_copier || !(timebase->tracepoint || timebase->raw);
  return capture_config_word_error(config, &plan->obstacle);
}

struct capture *capture_plan_open(struct capture_plan *plan, struct capture_config *config,
                                  struct capture_sink *sink, uv_loop_t *loop,
                                  struct trace_notes *notes, struct error *error) {
  if (plan->method == CAPTURE_STOP) return stop_capture_open(config, sink, loop, notes, error);
  struct capture *capture = perf_capture_create(config, sink, loop, notes, error);
  bool is_bpf_usable = false;
  if (!capture || open_with_bpf(capture, plan, config, &is_bpf_usable)) return capture;
  plan->method = CAPTURE_PERF;
  // A fault of the config shows here too, and is the better thing to report.
  if (perf_capture_open_events(capture, NULL, &(bool){false}, error)) {
    if (config->method == CAPTURE_BPF && is_bpf_usable) {
      error_set(error, "cannot capture by BPF: %.500s; or leave the capture at auto",
                plan->obstacle.message);
    } else {
      struct capture *whole = plan->mixed.samples_per_stop
                                  ? mixed_capture_create(capture, config, &plan->mixed, loop, notes)
                                  : capture;
      if (whole) return whole;
      error_out_of_memory(error);
    }
  }
  capture->operations->close(capture);
  return NULL;
}

void capture_plan_note(const struct capture_plan *plan, struct trace_notes *notes) {
  AUTO_BUFFER struct buffer text = {0};
  trace_notes_figures(
      notes,
      plan->method == CAPTURE_BPF ? "capture: bpf"
      : plan->method == CAPTURE_STOP
          ? "capture: stop"
          : buffer_format(&text, "capture: perf, not BPF, since %s", plan->obstacle.message),
      NULL, 0);
}
