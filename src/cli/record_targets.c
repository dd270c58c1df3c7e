#include "src/cli/record_targets.h"

#include <errno.h>
#include <signal.h>

#include "src/profiling/capture/perf/kernel_limits.h"
#include "src/profiling/process/proc.h"

static void add_thread(void *context, pid_t tid) {
  (void)VECTOR_PUSH(&((struct record_targets *)context)->threads, tid);
}

static bool check_pids(const struct record_options *options, struct error *error) {
  VECTOR_EACH (pid, &options->pids) {
    if (!tgkill(*pid, *pid, 0) || errno != ESRCH) continue;
    return error_set(
        error, "there is no process %d; give the id of a running process, not that of a thread",
        *pid);
  }
  return true;
}

bool record_targets_choose(struct record_targets *targets, const struct record_options *options,
                           pid_t command_pid, struct perf_context *context, struct error *error) {
  bool is_of_command = command_pid && !record_options_attach(options);
  bool can_inherit =
      is_of_command || (options->pids.count && !options->patterns.count && !options->cgroup);
  enum perf_access access = kernel_access();
  if (access == ACCESS_NONE)
    return kernel_explain_access(errno, can_inherit ? ACCESS_OWN_USER_TIME : ACCESS_ALL_TASKS,
                                 error);
  if (!check_pids(options, error)) return false;

  targets->command_pid = command_pid;
  targets->scope =
      (struct scope){.target_pids = {options->pids.items, options->pids.count},
                     .target_cmdlines = {options->patterns.items, options->patterns.count},
                     .ancestors = {&targets->command_pid, is_of_command},
                     .cgroup = options->cgroup};
  context->scope = is_of_command || record_options_attach(options) ? &targets->scope : NULL;
  context->is_of_new_processes = is_of_command;
  if (!can_inherit || (access == ACCESS_ALL_TASKS && !options->wants_inherit)) return true;

  if (is_of_command) add_thread(targets, command_pid);
  VECTOR_EACH (pid, &options->pids) proc_list(*pid, add_thread, targets);
  context->tasks =
      (struct task_targets){{targets->threads.items, targets->threads.count}, is_of_command};
  context->sees_only_user_time = access == ACCESS_OWN_USER_TIME;
  return targets->threads.count ||
         error_set(error,
                   "the process has ended, or is hidden from us; choose another, or run with sudo");
}

void record_targets_deinit(struct record_targets *targets) { VECTOR_FREE(&targets->threads); }
