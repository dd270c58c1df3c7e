#include "src/profiling/capture/perf/kernel_limits.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "src/base/file.h"

int kernel_open_event(const struct perf_event_attr *attr, pid_t pid, int cpu, int group) {
  struct perf_event_attr copy = *attr;  // The kernel may write to it.
  return (int)syscall(SYS_perf_event_open, &copy, pid, cpu, group, PERF_FLAG_FD_CLOEXEC);
}

static int64_t setting(const char *name) {
  int64_t value = 0;
  file_read_number(&value, "/proc/sys/kernel/perf_event_%s", name);
  return value;
}

enum perf_access kernel_access(void) {
  struct perf_event_attr attr = {.size = sizeof attr,
                                 .type = PERF_TYPE_SOFTWARE,
                                 .config = PERF_COUNT_SW_DUMMY,
                                 .disabled = true};
  enum perf_access access = ACCESS_ALL_TASKS;
  for (; access > ACCESS_NONE; access--) {
    attr.exclude_kernel = access == ACCESS_OWN_USER_TIME;
    AUTO_CLOSE int fd =
        kernel_open_event(&attr, access == ACCESS_ALL_TASKS ? -1 : 0, sched_getcpu(), -1);
    if (fd >= 0) break;
  }
  return access;
}

bool kernel_can_sample(Pb__Counter counter, enum perf_access access) {
  struct event_spec spec = {.counter = counter};
  struct error error;
  if (!event_spec_resolve(&spec, &error)) return false;
  if (access == ACCESS_OWN_USER_TIME) event_spec_leave_out_kernel(&spec);
  spec.attr.disabled = true;
  spec.attr.sample_period = 1000 * 1000;
  AUTO_CLOSE int fd = kernel_open_event(&spec.attr, 0, -1, -1);
  return fd >= 0;
}

uint64_t kernel_lockable_bytes(void) {
  cap_flag_value_t may_lock = CAP_CLEAR;
  cap_t capabilities = cap_get_proc();
  cap_get_flag(capabilities, CAP_IPC_LOCK, CAP_EFFECTIVE, &may_lock);
  cap_free(capabilities);
  struct rlimit limit = {0};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (may_lock || limit.rlim_cur == RLIM_INFINITY || setting("paranoid") < 0) return UINT64_MAX;
  return limit.rlim_cur + setting("mlock_kb") * KIB * sysconf(_SC_NPROCESSORS_ONLN);
}

bool kernel_explain_access(int failure, enum perf_access needed, struct error *error) {
  static const struct {
    int level;
    const char *what;
  } needs[] = {
      [ACCESS_OWN_USER_TIME] = {2, "use perf events"},
      [ACCESS_OWN_TASKS] = {1, "see events inside the kernel"},
      [ACCESS_ALL_TASKS] = {0, "sample whole CPUs"},
  };
  int64_t level = setting("paranoid");
  if (failure != EACCES && failure != EPERM) {
    return error_set(error,
                     "this kernel offers no perf events (%s); use one built with "
                     "CONFIG_PERF_EVENTS, outside any sandbox",
                     strerror(failure));
  }
  if (level <= needs[needed].level) {
    return error_set(error,
                     "we may not %s here, although kernel.perf_event_paranoid allows it; run with "
                     "sudo for another "
                     "user's process, and give a container CAP_PERFMON",
                     needs[needed].what);
  }
  return error_set(error,
                   "kernel.perf_event_paranoid is %" PRId64
                   ", so this user may not %s; run with sudo, or allow it "
                   "with: sudo sysctl kernel.perf_event_paranoid=%d%s",
                   level, needs[needed].what, needs[needed].level,
                   geteuid() ? "" : " (a container also needs CAP_PERFMON)");
}

bool kernel_explain_open(int failure, const struct event_config *config,
                         const struct event_spec *spec, enum perf_access needed,
                         struct error *error) {
  uint32_t type = spec->attr.type;
  bool is_hardware = type != PERF_TYPE_SOFTWARE && type != PERF_TYPE_TRACEPOINT;
  int64_t max_rate = setting("max_sample_rate");
  if (failure == EACCES || failure == EPERM || failure == ENOSYS) {
    return kernel_explain_access(failure, needed, error);
  }
  if (failure == EMFILE || failure == ENFILE) {
    return error_set(error,
                     "there are too few file descriptors for an event on each CPU; raise ulimit "
                     "-n, or set target_cpu");
  }
  if (failure == EINVAL && config->frequency > (uint64_t)max_rate) {
    return error_set(error,
                     "timebase.frequency is %" PRIu64 ", over the kernel's limit of %" PRId64
                     "; lower it, or run: sudo sysctl kernel.perf_event_max_sample_rate=%" PRIu64,
                     config->frequency, max_rate, config->frequency);
  }
  if (is_hardware && (failure == ENOENT || failure == EOPNOTSUPP || failure == ENODEV)) {
    return error_set(error,
                     "%s is an event that this machine's PMU lacks, and a virtual machine often "
                     "has no PMU at all; "
                     "use SW_CPU_CLOCK, or have the hypervisor expose the PMU",
                     spec->field);
  }
  if (is_hardware && failure == EINVAL &&
      (config->clock == CLOCK_BOOTTIME || config->clock == CLOCK_REALTIME)) {
    return error_set(error,
                     "the kernel refuses %s, as it does hardware events with this "
                     "timebase.timestamp_clock; use a monotonic one",
                     spec->field);
  }
  return error_set(error, "the kernel refuses %s (%s); check the event and its modifiers%s",
                   spec->field, strerror(failure),
                   spec == config->events.items ? "" : ", or use fewer followers");
}

bool kernel_explain_map(int failure, size_t bytes, struct error *error) {
  if (failure == EPERM) {
    return error_set(error,
                     "rings of %zu KiB on each CPU pass the locked-memory limit; lower "
                     "ring_buffer_pages, raise ulimit -l or "
                     "kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK",
                     bytes / KIB);
  }
  return error_set(
      error, "the kernel cannot make rings of %zu KiB on each CPU (%s); lower ring_buffer_pages",
      bytes / KIB, strerror(failure));
}
