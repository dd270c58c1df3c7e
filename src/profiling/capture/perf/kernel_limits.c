#include "src/profiling/capture/perf/kernel_limits.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "src/base/file.h"
#include "src/profiling/capture/perf/access.h"

int kernel_open_event(const struct perf_event_attr *attr, pid_t pid, int cpu, int group) {
  struct perf_event_attr copy = *attr;  // The kernel may write to it.
  return (int)syscall(SYS_perf_event_open, &copy, pid, cpu, group, PERF_FLAG_FD_CLOEXEC);
}

int64_t kernel_setting(const char *name) {
  int64_t value = 0;
  file_read_number(&value, "/proc/sys/kernel/perf_event_%s", name);
  return value;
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

bool kernel_explain_open(int failure, const struct capture_config *config,
                         const struct event_spec *spec, struct error *error) {
  bool is_hardware = event_spec_is_hardware(spec);
  int64_t max_rate = kernel_setting("max_sample_rate");
  if (failure == EACCES || failure == EPERM || failure == ENOSYS)
    return access_explain(failure, access_needed(config, spec), error);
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
