#include "src/profiling/attach/fitness.h"

#include <link.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

#include "src/base/file.h"
#include "src/profiling/memory/filter_trial.h"
#include "src/profiling/memory/protocol.h"
#include "src/profiling/memory/seccomp_filter.h"
#include "src/profiling/process/proc.h"

#define INSTEAD "; `tperf record -e page-faults -p %d` shows which code touches new memory"

static bool has_shadow_stack(pid_t pid) {
  AUTO_BUFFER struct buffer status = {0};
  const char *line = file_read(&status, MIB, "/proc/%d/status", pid)
                         ? strstr((char *)status.data, "\nx86_Thread_features:")
                         : NULL;
  return line && memmem(line, strcspn(line + 1, "\n") + 1, "shstk", strlen("shstk"));
}

static const char *find_obstacle(const struct process_view *process) {
  if (process_view_find_code(process, "/ld-musl-") ||
      process_view_find_code(process, "/libc.musl-") ||
      process_view_find_code(process, "-musl/libc.so"))
    return "it is linked with musl, and our library needs glibc";
  if (!process->loader && !process_view_find_code(process, "/ld-"))
    return "it is linked statically, or is a 32-bit program";
  if (!process->loader || !process->return_code)
    return "it is not a 64-bit program that was started with glibc's loader";
  if (!process_view_find_code(process, "/libc.so.6") &&
      !process_view_find_code(process, "/libc-2."))
    return "it has no glibc";
  if (proc_unguarded_status(process->pid, "\nSeccomp:") == SECCOMP_MODE_STRICT)
    return "it is in seccomp's strict mode";
  return has_shadow_stack(process->pid) ? "it has a shadow stack, on which we cannot make a call"
                                        : NULL;
}

bool fitness_check(const struct process_view *process, struct error *error) {
  const char *obstacle = find_obstacle(process);
  return !obstacle || error_set(error, "%s" INSTEAD, obstacle, process->pid);
}

static uint32_t count_filters(pid_t tid) {
  return proc_unguarded_status(tid, "\nSeccomp_filters:");
}

// False if the kernel does not show them, which takes CAP_SYS_ADMIN and no filter of our own.
static bool read_filters(pid_t tid, struct heap_attachment *attachment) {
  struct sock_filter steps[BPF_MAXINSNS];
  for (uint64_t i = 0; i < attachment->filters; i++) {
    long count = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, i, steps);
    if (count <= 0) return false;
    struct sock_fprog filter = {count, steps};
    attachment->forbidden_purposes |= seccomp_filter_find_forbidden(&filter);
    if (seccomp_filter_may_kill(
            &filter,
            &(struct planned_call){SYS_rt_sigreturn, {ANY_VALUE, ANY_VALUE, ANY_VALUE, ANY_VALUE}}))
      attachment->forbidden_purposes |= FOR_ATTACHING;
  }
  return true;
}

// All the processes of a container get the same ones, and we can try ours.
static bool has_our_filters(pid_t tid, uint32_t count) {
  AUTO_BUFFER struct buffer path = {0};
  struct stat ours, theirs;
  return count == count_filters(gettid()) && !stat("/proc/self/ns/mnt", &ours) &&
         !stat(buffer_format(&path, "/proc/%d/ns/mnt", tid), &theirs) &&
         ours.st_ino == theirs.st_ino && filter_trial_run(&(struct error){0});
}

bool fitness_check_filters(pid_t pid, pid_t tid, struct heap_attachment *attachment,
                           struct error *error) {
  bool are_alike = true;
  attachment->filters = count_filters(tid);
  PROC_EACH (other, &(struct proc){0}, pid)
    are_alike &= count_filters(other) <= attachment->filters;
  if (!are_alike)
    return error_set(error, "some of its threads have seccomp filters of their own" INSTEAD, pid);
  if (!read_filters(tid, attachment) && !has_our_filters(tid, attachment->filters))
    return error_set(error,
                     "it has a seccomp filter that may kill it for our calls, and that only root "
                     "outside any sandbox can read" INSTEAD,
                     pid);
  return !(attachment->forbidden_purposes & (FOR_SAMPLING | FOR_ATTACHING)) ||
         error_set(error, "its seccomp filter may kill it for our calls" INSTEAD, pid);
}
