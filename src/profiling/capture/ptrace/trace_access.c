#include "src/profiling/capture/ptrace/trace_access.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

#include "src/base/file.h"
#include "src/profiling/process/proc_file.h"
#include "src/profiling/process/proc_text.h"

enum { YAMA_CHILDREN_ONLY = 1, YAMA_ROOT_ONLY, YAMA_NOBODY };

static int64_t read_yama_scope(void) {
  int64_t scope = 0;
  file_read_number(&scope, "/proc/sys/kernel/yama/ptrace_scope");
  return scope;
}

static bool blame_yama(int64_t scope, const char *whom, struct error *error) {
  return error_set(
      error, "kernel.yama.ptrace_scope is %" PRId64 ", so Yama lets %s; %s", scope, whom,
      scope == YAMA_NOBODY ? "use perf events, or restart the machine with a lower value"
      : scope == YAMA_ROOT_ONLY
          ? "run with sudo, or allow it with: sudo sysctl kernel.yama.ptrace_scope=1"
          : "start it through tperf, run with sudo, or allow it with: sudo sysctl "
            "kernel.yama.ptrace_scope=0");
}

// A sandbox refuses the call before the kernel sees that there is no such process.
static bool check_call(struct error *error) {
  AUTO_BUFFER struct buffer schedule = {0};
  if (!file_read(&schedule, KIB, "/proc/self/schedstat") || !schedule.size)
    return error_set(error,
                     "this kernel has no /proc/PID/schedstat, so threads cannot be timed; "
                     "use a Linux that is built with CONFIG_SCHED_INFO");
  return (ptrace(PTRACE_SEIZE, 0, 0, 0) && errno == ESRCH) ||
         error_set(error, "a sandbox refuses ptrace(); allow that call in its seccomp profile");
}

bool trace_access_check_children(struct error *error) {
  int64_t scope = read_yama_scope();
  if (scope == YAMA_NOBODY) return blame_yama(scope, "nobody trace a process", error);
  if (scope == YAMA_ROOT_ONLY && geteuid())
    return blame_yama(scope, "only root trace a process", error);
  return check_call(error);
}

bool trace_access_needs_ancestor(void) { return read_yama_scope() == YAMA_CHILDREN_ONLY; }

bool trace_access_explain(pid_t pid, struct error *error) {
  char path[64];
  struct stat owner;
  snprintf(path, sizeof path, "/proc/%d/mem", pid);
  if (stat(path, &owner))
    return error_set(error, "there is no process %d; give the id of one that runs", pid);
  uint32_t tracer = proc_unguarded_status(pid, "\nTracerPid:"),
           user = proc_unguarded_status(pid, "\nUid:");
  if (tracer) {
    return error_set(
        error,
        "process %d has another tracer, such as a debugger, which is process %u; end that first",
        pid, tracer);
  }
  if (user != geteuid()) {
    return error_set(error,
                     "process %d belongs to another user, with id %u; run as that user or with "
                     "sudo, and give a container CAP_SYS_PTRACE",
                     pid, user);
  }
  // The kernel gives root the files of a process that hides its memory.
  int64_t scope = read_yama_scope();
  if (owner.st_uid != geteuid() || !scope) {
    return error_set(
        error,
        "process %d is set-uid, has more capabilities than we have, or has turned off its core "
        "dumps, so only root may trace it; run with sudo",
        pid);
  }
  return blame_yama(scope,
                    scope == YAMA_CHILDREN_ONLY ? "a process trace only its own descendants"
                                                : "no ordinary user trace a process",
                    error);
}

// Opening its memory takes the same rights as tracing it.
bool trace_access_check(pid_t pid, struct error *error) {
  AUTO_BUFFER struct buffer nothing = {0};
  int failure = proc_file_read(&(struct proc){0}, &nothing, 0, pid, "mem");
  // A process whose first thread has ended has no memory under that id. A stall is no refusal.
  bool is_refused = failure && failure != ESRCH && failure != ETIMEDOUT;
  if (is_refused || proc_unguarded_status(pid, "\nTracerPid:"))
    return trace_access_explain(pid, error);
  return check_call(error);
}
