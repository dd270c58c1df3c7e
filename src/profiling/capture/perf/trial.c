#include "src/profiling/capture/perf/trial.h"

#include <sys/resource.h>

#include "src/profiling/capture/perf/event_set.h"
#include "src/profiling/capture/perf/kernel_limits.h"

// Each CPU has two rings, and two events for each thread or for itself.
static bool has_descriptors(size_t cpu_count, size_t thread_count, struct error *error) {
  struct rlimit files = {0};
  getrlimit(RLIMIT_NOFILE, &files);
  return cpu_count * (2 + 2 * thread_count) <= kernel_descriptors_for_events(files.rlim_max) ||
         error_set(error, "they need more file descriptors; raise ulimit -n");
}

bool trial_open_events(const struct capture_config *config, enum perf_access access,
                       size_t thread_count, struct error *error) {
  int32_t ourselves = 0;
  struct event_spec timebase = config->events.items[0];
  if (!event_spec_resolve(&timebase, error)) return false;
  if (access == ACCESS_OWN_USER_TIME) access_leave_out_kernel(&timebase);
  struct capture_config small = *config;
  small.events.items = &timebase;
  small.events.count = 1;
  small.has_scope = true;
  small.ring_pages = MIN_RING_BYTES / CONFIG_PAGE_BYTES;
  small.tasks = (struct task_targets){.threads = {&ourselves, access != ACCESS_ALL_TASKS}};
  // The wall clock takes a second set, for the switches.
  struct event_set sets[2] = {0};
  size_t set_count = config->wall ? 2 : 1;
  bool can_open = true;
  for (size_t i = 0; i < set_count && can_open; i++)
    can_open = event_set_open(&sets[i], &small, NULL, error);
  size_t cpu_count = sets->cpus.count;
  for (size_t i = 0; i < set_count; i++) event_set_deinit(&sets[i]);
  return can_open && has_descriptors(set_count * cpu_count,
                                     access == ACCESS_ALL_TASKS ? 1 : thread_count, error);
}
