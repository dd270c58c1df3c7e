#include "src/profiling/capture/perf/access.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>

#include "src/profiling/capture/perf/kernel_limits.h"

void access_leave_out_kernel(struct event_spec *spec) {
  bool is_of_kernel = spec->tracepoint || spec->counter == PB__COUNTER__SW_CONTEXT_SWITCHES ||
                      spec->counter == PB__COUNTER__SW_CPU_MIGRATIONS;
  if (!spec->modifier_count && !is_of_kernel)
    spec->attr.exclude_kernel = spec->attr.exclude_hv = true;
}

enum perf_access access_find(void) {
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

bool access_can_sample(Pb__Counter counter, enum perf_access access) {
  struct event_spec spec = {.counter = counter};
  struct error error;
  if (!event_spec_resolve(&spec, &error)) return false;
  if (access == ACCESS_OWN_USER_TIME) access_leave_out_kernel(&spec);
  spec.attr.disabled = true;
  spec.attr.sample_period = 1000 * 1000;
  AUTO_CLOSE int fd = kernel_open_event(&spec.attr, 0, -1, -1);
  return fd >= 0;
}

bool access_explain(int failure, enum perf_access needed, struct error *error) {
  static const struct {
    int level;
    const char *what;
  } needs[] = {
      [ACCESS_OWN_USER_TIME] = {2, "use perf events"},
      [ACCESS_OWN_TASKS] = {1, "see events inside the kernel"},
      [ACCESS_ALL_TASKS] = {0, "sample whole CPUs"},
  };
  int64_t level = kernel_setting("paranoid");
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

enum perf_access access_choose(bool can_follow_tasks, bool prefers_tasks, struct error *error) {
  enum perf_access access = access_find(),
                   least = can_follow_tasks ? ACCESS_OWN_USER_TIME : ACCESS_ALL_TASKS;
  if (access < least) return access_explain(access ? EACCES : errno, least, error);
  return can_follow_tasks && prefers_tasks ? MIN(access, ACCESS_OWN_TASKS) : access;
}

static enum perf_access access_needed(const struct capture_config *config,
                                      const struct event_spec *spec) {
  if (!config->tasks.threads.count) return ACCESS_ALL_TASKS;
  return spec->attr.exclude_kernel && !config->kernel_frames ? ACCESS_OWN_USER_TIME
                                                             : ACCESS_OWN_TASKS;
}

bool access_explain_open(int failure, const struct capture_config *config,
                         const struct event_spec *spec, struct error *error) {
  bool is_hardware = event_spec_is_hardware(spec);
  int64_t max_rate = kernel_setting("max_sample_rate");
  if (failure == EACCES || failure == EPERM || failure == ENOSYS)
    return access_explain(failure, access_needed(config, spec), error);
  if (failure == EMFILE || failure == ENFILE) {
    return error_about(error, FIELD_CPUS, 0,
                       "there are too few file descriptors for an event on each CPU; raise ulimit "
                       "-n, or choose fewer CPUs with {}");
  }
  if (failure == EINVAL && config->frequency > (uint64_t)max_rate) {
    return error_about(error, FIELD_FREQUENCY, 0,
                       "{} is %" PRIu64 ", over the kernel's limit of %" PRId64
                       "; lower it, or run: sudo sysctl kernel.perf_event_max_sample_rate=%" PRIu64,
                       config->frequency, max_rate, config->frequency);
  }
  if (is_hardware && (failure == ENOENT || failure == EOPNOTSUPP || failure == ENODEV)) {
    return error_about(
        error, FIELD_EVENT, spec->index,
        "{} is an event that this machine's PMU lacks, and a virtual machine often has no PMU at "
        "all; use the CPU clock, which is the default, or have the hypervisor expose the PMU");
  }
  if (is_hardware && failure == EINVAL &&
      (config->clock == CLOCK_BOOTTIME || config->clock == CLOCK_REALTIME)) {
    return error_about(error, FIELD_EVENT, spec->index,
                       "the kernel refuses {}, as it does hardware events with this "
                       "timebase.timestamp_clock; use a monotonic one");
  }
  return error_about(error, config->wall && config->off_cpu ? FIELD_WALL : FIELD_EVENT, spec->index,
                     "the kernel refuses {} (%s); check the event and its modifiers%s",
                     strerror(failure), spec->index ? ", or use fewer followers" : "");
}
