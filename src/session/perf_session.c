#include "src/session/perf_session.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>

#include "src/base/handle.h"
#include "src/base/log.h"
#include "src/config/config_file.h"
#include "src/profiling/capture/perf/access.h"
#include "src/profiling/memory/program_check.h"
#include "src/profiling/runtimes/runtimes.h"
#include "src/tracing/wire.h"

struct event_config *perf_session_add_config(struct perf_session *perf, struct event_config config,
                                             struct error *error) {
  if (perf->configs.count == MAX_HOSTED_SOURCES) {
    error_set(error, "the config has over %d linux.perf sources; give fewer", MAX_HOSTED_SOURCES);
    return NULL;
  }
  if (!VECTOR_PUSH(&perf->configs, config)) return error_out_of_memory(error), NULL;
  return &perf->configs.items[perf->configs.count - 1];
}

bool perf_session_load_configs(struct perf_session *perf, const char *path, bool is_text,
                               const struct event_config *overrides, struct error *error) {
  AUTO_MESSAGE Pb__TraceConfig *file = config_file_load(path, is_text, error);
  if (!file) return false;
  uint64_t shard_seed = arc4random();
  perf->base.options.duration_ms = perf->base.options.duration_ms ?: file->duration_ms;
  for (size_t i = 0; i < file->n_data_sources; i++) {
    const Pb__DataSourceConfig *source = file->data_sources[i]->config;
    const char *name = source && source->name ? source->name : "";
    if (strcmp(name, "linux.perf") != 0) {
      log_line(
          "warning: skipping the data source '%s', which needs the tracing service and `perfetto`",
          name);
      continue;
    }
    struct event_config *config = perf_session_add_config(perf, (struct event_config){0}, error);
    if (!config || !event_config_parse(config, source, overrides, shard_seed, error)) return false;
  }
  return perf->configs.count ||
         error_set(error, "%s has no data source named linux.perf; add one", path);
}

static bool is_of_command(const struct perf_session *perf) {
  return perf->base.options.command && !perf_targets_exist(&perf->targets);
}

// Whether the targets are a command or processes by their ids, whose tasks can be listed.
static bool can_follow_tasks(const struct perf_session *perf) {
  const struct perf_targets *targets = &perf->targets;
  return is_of_command(perf) ||
         (targets->pids.count && !targets->patterns.count && !targets->cgroup);
}

static bool stops_threads(const struct perf_session *perf) {
  return perf->configs.count == 1 && perf->configs.items->plan.method == CAPTURE_STOP;
}

// By the words of a command, or of the first line of its script.
static uint32_t guess_runtime(char *const *command) {
  uint32_t guess = RUNTIME_NONE;
  for (char *const *word = command; *word && !guess; word++)
    guess = runtimes_guess_from_path(*word);
  char line[256] = "", *rest;
  AUTO_CLOSE int program = guess ? -1 : program_check_open(AT_FDCWD, *command, true);
  if (program < 0 || read(program, line, sizeof line - 1) < 0 || !text_starts_with(line, "#!"))
    return guess;
  line[strcspn(line, "\r\n")] = '\0';
  for (char *word = strtok_r(line, " \t", &rest); word && !guess;
       word = strtok_r(NULL, " \t", &rest))
    guess = runtimes_guess_from_path(word);
  return guess;
}

static uint32_t guess_runtime_of_running(const struct perf_targets *targets) {
  uint32_t guess = RUNTIME_NONE;
  VECTOR_EACH (pid, &targets->pids) {
    AUTO_FREE char *program = guess ? NULL : proc_file_read_link(&(struct proc){0}, *pid, "exe");
    if (program) guess = runtimes_guess_from_path(program);
  }
  return guess;
}

static bool prepare(struct session *session, struct child_options *child, struct error *error) {
  struct perf_session *perf = (struct perf_session *)session;
  VECTOR_EACH (config, &perf->configs) {
    struct capture_targets targets = {
        perf->configs.count == 1 && can_follow_tasks(perf) && !perf->wants_inherit,
        !config->frames.hides_runtimes, pid_list_of(&perf->targets.pids),
        pid_list_of(&perf->targets.parents),
        is_of_command(perf) ? guess_runtime(child->command)
                            : guess_runtime_of_running(&perf->targets)};
    if (!capture_plan_make(&config->plan, &config->capture, &targets, error)) return false;
    perf->wants_jit_names |=
        targets.wants_runtimes && config->capture.user_frames != PB__UNWIND_MODE__UNWIND_SKIP;
  }
  child->is_traced = is_of_command(perf) && perf->configs.count == 1 &&
                     perf->configs.items->plan.needs_parent_tracer;
  child->variables = perf->jit_files.variables;
  return !is_of_command(perf) || !perf->wants_jit_names || jit_files_init(&perf->jit_files) ||
         error_out_of_memory(error);
}

// Leaves `tasks` empty if whole CPUs are sampled, or threads are stopped.
static bool find_tasks(struct perf_session *perf, struct task_targets *tasks, struct error *error) {
  const struct perf_targets *targets = &perf->targets;
  enum perf_access access = stops_threads(perf)
                                ? ACCESS_ALL_TASKS
                                : access_choose(can_follow_tasks(perf), perf->wants_inherit, error);
  if (!access) return false;
  VECTOR_EACH (pid, &targets->pids) {
    if (!tgkill(*pid, *pid, 0) || errno != ESRCH) continue;
    return error_set(error, "there is no process %d; give the id of a running process or thread",
                     *pid);
  }
  if (access == ACCESS_ALL_TASKS) return true;
  if (is_of_command(perf)) (void)VECTOR_PUSH(&perf->threads, perf->base.child.pid);
  VECTOR_EACH (pid, &targets->pids)
    PROC_EACH (tid, &(struct proc){0}, *pid) (void)VECTOR_PUSH(&perf->threads, tid);
  *tasks = (struct task_targets){pid_list_of(&perf->threads), is_of_command(perf),
                                 access == ACCESS_OWN_USER_TIME, pid_list_of(&targets->pids),
                                 pid_list_of(&targets->parents)};
  return perf->threads.count ||
         error_set(error,
                   "the process has ended, or is hidden from us; choose another, or run with sudo");
}

static void set_scope(const struct perf_session *perf, struct event_config *config) {
  const struct perf_targets *targets = &perf->targets;
  config->is_of_new_processes = is_of_command(perf);
  if (config->capture.poll_period_ms || !(is_of_command(perf) || perf_targets_exist(targets)))
    return;
  config->capture.has_scope = true;
  config->scope =
      (struct scope){.target_pids = pid_list_of(&targets->pids),
                     .partial_pids = pid_list_of(&targets->partial_pids),
                     .target_tids = pid_list_of(&targets->tids),
                     .parents = pid_list_of(&targets->parents),
                     .target_cmdlines = {targets->patterns.items, targets->patterns.count},
                     .ancestors = {&perf->base.child.pid, is_of_command(perf)},
                     .cgroup = targets->cgroup};
}

// With other targets, the scope does not tell.
static bool was_started_by_us(const struct perf_session *perf, const struct process *process) {
  pid_t command = perf->base.child.pid;
  if (is_of_command(perf)) return process->target_reasons & TARGET_BY_DESCENT;
  return command &&
         (process->pid == command || proc_descends_from(&(struct proc){0}, process->pid, command));
}

static void on_generated_code(struct perf_context *context, const struct process *process) {
  struct perf_session *perf = CONTAINER_OF(context, struct perf_session, context);
  if (perf->wants_jit_names && was_started_by_us(perf, process))
    runtime_switches_note(&perf->switches, process);
  jit_files_note(&perf->jit_files, process);
}

// A process's clock goes away with it, so the clocks are read on a timer.
static void read_cpu_time(uv_timer_t *timer) {
  struct perf_session *perf = timer->data;
  for (size_t i = 0; i < perf->targets.pids.count; i++) {
    uint64_t last_ns = perf->last_cpu_ns[i],
             now_ns = last_ns ? clock_process_cpu_ns(perf->targets.pids.items[i]) : 0;
    if (now_ns > last_ns) perf->targets_cpu_ns += now_ns - last_ns;
    perf->last_cpu_ns[i] = now_ns;
  }
}

// If memory is short, the time stays zero.
static void follow_cpu_time(struct perf_session *perf) {
  enum { READ_EVERY_MS = 100 };
  const pid_vector *pids = &perf->targets.pids;
  if (!pids->count || !(perf->last_cpu_ns = calloc(pids->count, sizeof(uint64_t)))) return;
  for (size_t i = 0; i < pids->count; i++)
    perf->last_cpu_ns[i] = clock_process_cpu_ns(pids->items[i]);
  perf->cpu_timer = handle_new_timer(&perf->base.loop, perf);
  if (perf->cpu_timer) uv_timer_start(perf->cpu_timer, read_cpu_time, READ_EVERY_MS, READ_EVERY_MS);
}

static bool start(struct session *session, struct error *error) {
  struct perf_session *perf = (struct perf_session *)session;
  struct task_targets tasks = {0};
  perf->context.on_generated_code = on_generated_code;
  if (!perf_context_init(&perf->context.base, &session->loop, error) ||
      !find_tasks(perf, &tasks, error))
    return false;
  VECTOR_EACH (config, &perf->configs) {
    set_scope(perf, config);
    config->capture.tasks = tasks;
    config->capture.traced.parent_socket = session->child.tracer;
    if (!session_add_source(session, &perf->context.base, config, error)) return false;
  }
  follow_cpu_time(perf);
  return true;
}

struct sample_totals perf_session_totals(const struct session *session) {
  struct sample_totals sum = {0};
  for (size_t i = 0; i < session->source_count; i++) {
    const struct sample_totals *totals = &session_instance(session, i)->totals;
    sum.written += totals->written;
    sum.skipped += totals->skipped;
    sum.lost += totals->lost;
  }
  return sum;
}

static void print_progress(const struct session *session) {
  struct sample_totals totals = perf_session_totals(session);
  fprintf(stderr, "%" PRIu64 " samples, %" PRIu64 " lost", totals.written,
          totals.lost + totals.skipped);
}

static void on_sampling_ended(struct session *session) {
  uv_timer_t *timer = ((struct perf_session *)session)->cpu_timer;
  if (timer && !uv_timer_stop(timer)) read_cpu_time(timer);
}

static void deinit(struct session *session) {
  struct perf_session *perf = (struct perf_session *)session;
  handle_close(perf->cpu_timer);
  free(perf->last_cpu_ns);
  runtime_switches_deinit(&perf->switches);
  jit_files_deinit(&perf->jit_files);
  instance_context_deinit(&perf->context.base);
}

int perf_session_run(struct perf_session *perf) {
  static const struct session_profiler profiler = {prepare, start, print_progress,
                                                   on_sampling_ended, deinit};
  struct perf_targets *targets = &perf->targets;
  int status = session_run(&perf->base, &profiler, pid_list_of(&targets->pids));
  VECTOR_EACH (config, &perf->configs) event_config_deinit(config);
  VECTOR_FREE(&perf->configs);
  VECTOR_FREE(&perf->threads);
  VECTOR_FREE(&targets->pids);
  VECTOR_FREE(&targets->tids);
  VECTOR_FREE(&targets->partial_pids);
  VECTOR_FREE(&targets->parents);
  VECTOR_FREE(&targets->patterns);
  free(targets->cgroup);
  return status;
}
