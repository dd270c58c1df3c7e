#include "src/session/record_plan.h"

#include <errno.h>
#include <signal.h>

#include "src/base/log.h"
#include "src/config/config_file.h"
#include "src/profiling/capture/perf/access.h"
#include "src/profiling/capture/perf/kernel_limits.h"
#include "src/profiling/capture/ptrace/stop_capture.h"
#include "src/tracing/wire.h"

// On a busy machine threads get their CPU at the scheduler's ticks, so a round rate would meet each
// at the same points of its work. This one drifts through a period three times a second.
enum { DEFAULT_FREQUENCY = 997 };

static bool plan_from_config(struct record_plan *plan, const struct record_options *options,
                             struct error *error) {
  plan->session = config_file_load(options->config_path, options->is_config_text, error);
  if (!plan->session) return false;
  plan->duration_ms = plan->duration_ms ?: plan->session->duration_ms;
  for (size_t i = 0; i < plan->session->n_data_sources; i++) {
    const Pb__DataSourceConfig *config = plan->session->data_sources[i]->config;
    const char *name = config && config->name ? config->name : "";
    if (strcmp(name, "linux.perf") != 0) {
      log_line(
          "warning: skipping the data source '%s', which needs the tracing service and `perfetto`",
          name);
    } else if (plan->sources.count == MAX_HOSTED_SOURCES) {
      return error_set(error, "the config has over %d linux.perf sources; give fewer",
                       MAX_HOSTED_SOURCES);
    } else if (!VECTOR_PUSH(&plan->sources, *config)) {
      return error_out_of_memory(error);
    }
  }
  return plan->sources.count ||
         error_set(error, "%s has no data source named linux.perf; add one", options->config_path);
}

static Pb__Timebase timebase_of(const struct record_options *options, const Pb__Follower *event,
                                uint64_t usual_frequency) {
  Pb__Timebase timebase = PB__TIMEBASE__INIT;
  if (options->overrides.off_cpu) return timebase;
  timebase.name = event->name;
  timebase.modifiers = event->modifiers;
  timebase.n_modifiers = event->n_modifiers;
  if (event->event_case == PB__FOLLOWER__EVENT_COUNTER) {
    timebase.event_case = PB__TIMEBASE__EVENT_COUNTER;
    timebase.counter = event->counter;
  } else if (event->event_case == PB__FOLLOWER__EVENT_RAW_EVENT) {
    timebase.event_case = PB__TIMEBASE__EVENT_RAW_EVENT;
    timebase.raw_event = event->raw_event;
  } else if (event->event_case == PB__FOLLOWER__EVENT_TRACEPOINT) {
    timebase.event_case = PB__TIMEBASE__EVENT_TRACEPOINT;
    timebase.tracepoint = event->tracepoint;
    timebase.tracepoint->filter = options->filter;
  }
  if (options->period ||
      (!options->frequency && timebase.event_case == PB__TIMEBASE__EVENT_TRACEPOINT)) {
    timebase.interval_case = PB__TIMEBASE__INTERVAL_PERIOD;
    timebase.period = options->period ?: 1;
  } else {
    timebase.interval_case = PB__TIMEBASE__INTERVAL_FREQUENCY;
    timebase.frequency = options->frequency ?: usual_frequency;
  }
  return timebase;
}

// The kernel lowers its limit by itself when a PMU's interrupts are slow.
static uint64_t usual_frequency(const struct record_plan *plan) {
  int64_t limit = kernel_setting("max_sample_rate");
  if (plan->stop_reason) return STOP_DEFAULT_FREQUENCY;
  return limit > 0 ? MIN(limit, DEFAULT_FREQUENCY) : DEFAULT_FREQUENCY;
}

static bool add_source(struct record_plan *plan, struct record_options *options, size_t index) {
  Pb__Timebase timebase =
      timebase_of(options, &options->events[index].event, usual_frequency(plan));
  struct buffer *encoded = &plan->from_flags[index];
  buffer_clear(encoded);
  Pb__Follower *followers[MAX_EVENTS];
  for (size_t i = 0; i < options->follower_count; i++) followers[i] = &options->followers[i].event;
  Pb__CallstackSampling sampling = PB__CALLSTACK_SAMPLING__INIT;
  WIRE_SET(sampling, kernel_frames, options->kernel_frames);
  WIRE_SET(sampling, user_frames, options->unwind);
  Pb__PerfEventConfig config = PB__PERF_EVENT_CONFIG__INIT;
  config.timebase = &timebase;
  config.followers = followers;
  config.n_followers = options->follower_count;
  config.callstack_sampling = &sampling;
  WIRE_SET(config, ring_buffer_pages, options->ring_pages);
  config.target_cpu = options->cpus.items;
  config.n_target_cpu = options->cpus.count;
  if (!wire_pack(encoded, &config.base)) return false;
  Pb__DataSourceConfig source = PB__DATA_SOURCE_CONFIG__INIT;
  WIRE_SET(source, perf_event_config, ((ProtobufCBinaryData){encoded->size, encoded->data}));
  return VECTOR_PUSH(&plan->sources, source);
}

static bool plan_from_flags(struct record_plan *plan, struct record_options *options,
                            struct error *error) {
  plan->sources.count = 0;
  for (size_t i = 0; i < MAX(options->event_count, 1); i++)
    if (!add_source(plan, options, i)) return error_out_of_memory(error);
  return true;
}

bool record_plan_choose_sources(struct record_plan *plan, struct record_options *options,
                                struct error *error) {
  plan->duration_ms = options->duration_ms;
  if (!(options->config_path ? plan_from_config(plan, options, error)
                             : plan_from_flags(plan, options, error)) ||
      (plan->sources.count == 1 &&
       !stop_choice_make(options, plan->sources.items, &plan->stop_reason, &plan->perf_failure,
                         error)))
    return false;
  if (!plan->stop_reason) {
    return options->overrides.capture != CAPTURE_STOP || plan->sources.count == 1 ||
           error_set(
               error,
               "the capture by stopping serves one event; give one, or a config with one source");
  }
  options->overrides.capture = CAPTURE_STOP;
  return options->config_path || plan_from_flags(plan, options, error);
}

bool record_plan_wants_jit_names(const struct record_plan *plan,
                                 const struct record_options *options) {
  bool is_wanted = false;
  VECTOR_EACH (source, &plan->sources) {
    struct perf_options own = {0};
    is_wanted |=
        perf_options_parse(&own, source->legacy_config, &(struct error){0}) && !own.hides_runtimes;
    perf_options_deinit(&own);
  }
  return is_wanted && options->command && !record_options_attach(options) &&
         !options->overrides.hides_runtimes && options->unwind != PB__UNWIND_MODE__UNWIND_SKIP;
}

static void add_thread(void *plan, pid_t tid) {
  (void)VECTOR_PUSH(&((struct record_plan *)plan)->threads, tid);
}

bool record_plan_choose_targets(struct record_plan *plan, const struct record_options *options,
                                pid_t command_pid, struct perf_context *context,
                                struct error *error) {
  bool is_of_command = command_pid && !record_options_attach(options);
  bool can_inherit =
      is_of_command || (options->pids.count && !options->patterns.count && !options->cgroup);
  enum perf_access access = plan->stop_reason
                                ? ACCESS_ALL_TASKS
                                : access_choose(can_inherit, options->wants_inherit, error);
  if (!access) return false;
  VECTOR_EACH (pid, &options->pids) {
    if (!tgkill(*pid, *pid, 0) || errno != ESRCH) continue;
    return error_set(error, "there is no process %d; give the id of a running process or thread",
                     *pid);
  }
  plan->command_pid = command_pid;
  plan->scope =
      (struct scope){.target_pids = {options->pids.items, options->pids.count},
                     .partial_pids = {options->partial_pids.items, options->partial_pids.count},
                     .target_tids = {options->tids.items, options->tids.count},
                     .parents = {options->parents.items, options->parents.count},
                     .target_cmdlines = {options->patterns.items, options->patterns.count},
                     .ancestors = {&plan->command_pid, is_of_command},
                     .cgroup = options->cgroup};
  context->scope = is_of_command || record_options_attach(options) ? &plan->scope : NULL;
  context->is_of_new_processes = is_of_command;
  if (access == ACCESS_ALL_TASKS) return true;

  if (is_of_command) add_thread(plan, command_pid);
  VECTOR_EACH (pid, &options->pids) proc_list(&(struct proc){0}, *pid, add_thread, plan);
  context->tasks = (struct task_targets){{plan->threads.items, plan->threads.count},
                                         is_of_command,
                                         access == ACCESS_OWN_USER_TIME,
                                         plan->scope.target_pids,
                                         plan->scope.parents};
  return plan->threads.count ||
         error_set(error,
                   "the process has ended, or is hidden from us; choose another, or run with sudo");
}

void record_plan_deinit(struct record_plan *plan) {
  pb__trace_config__free_unpacked(plan->session, NULL);
  for (size_t i = 0; i < MAX_SAMPLED_EVENTS; i++) buffer_deinit(&plan->from_flags[i]);
  VECTOR_FREE(&plan->sources);
  VECTOR_FREE(&plan->threads);
}
