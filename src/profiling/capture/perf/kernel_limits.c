#include "src/profiling/capture/perf/kernel_limits.h"

#include <sys/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "src/base/file.h"

int kernel_open_event(const struct perf_event_attr *attr, pid_t pid, int cpu, int group) {
  struct perf_event_attr copy = *attr;  // The kernel may write to it.
  return (int)syscall(SYS_perf_event_open, &copy, pid, cpu, group, PERF_FLAG_FD_CLOEXEC);
}

int64_t kernel_setting(const char *name) {
  int64_t value = 0;
  file_read_number(&value, "/proc/sys/kernel/perf_event_%s", name);
  return value;
}

// Records of namespaces take the same capability, in the machine's first user namespace.
bool kernel_gives_tracepoint_fields(void) {
  struct perf_event_attr attr = {.size = sizeof attr,
                                 .type = PERF_TYPE_SOFTWARE,
                                 .config = PERF_COUNT_SW_DUMMY,
                                 .disabled = true,
                                 .namespaces = true};
  AUTO_CLOSE int fd = kernel_open_event(&attr, 0, -1, -1);
  return fd >= 0 || kernel_setting("paranoid") < 0;
}

uint64_t kernel_lockable_bytes(void) {
  cap_flag_value_t may_lock = CAP_CLEAR;
  cap_t capabilities = cap_get_proc();
  cap_get_flag(capabilities, CAP_IPC_LOCK, CAP_EFFECTIVE, &may_lock);
  cap_free(capabilities);
  struct rlimit limit = {0};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (may_lock || limit.rlim_cur == RLIM_INFINITY || kernel_setting("paranoid") < 0)
    return UINT64_MAX;
  return limit.rlim_cur + kernel_setting("mlock_kb") * KIB * sysconf(_SC_NPROCESSORS_ONLN);
}

uint64_t kernel_descriptors_for_events(uint64_t limit) {
  enum { FOR_LOOP_AND_HELPERS = 32, SHARE_OF_HELD_FILES = 8 };
  return limit - MIN(FOR_LOOP_AND_HELPERS + limit / SHARE_OF_HELD_FILES, limit);
}
