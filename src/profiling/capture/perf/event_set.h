// A capture's perf events and their rings, on each CPU. It belongs to the loop thread.
#pragma once

#include "src/profiling/capture/perf/stack_copier.h"
#include "src/profiling/capture/tracepoint_fields.h"

struct event_set {
  const struct capture_config *config;
  struct event_plan plan;
  struct stack_copier *copier;  // Null if the kernel copies the stacks.
  size_t max_chain_frames;      // The kernel's limit, or zero if unknown.
  struct tracepoint_fields fields;
  bool is_enabled;
  VECTOR(struct cpu_events *) cpus;
  size_t failed_cpus;  // Under `ignore_open_failure`.
  struct error first_failure;
};

// Opens the events, not yet enabled. The config's must be resolved. The set must be all zeros
// before, and needs a deinit whether or not this succeeds.
bool event_set_open(struct event_set *set, const struct capture_config *config,
                    struct stack_copier *copier, struct error *error);
void event_set_deinit(struct event_set *set);

void event_set_enable(struct event_set *set);
void event_set_disable(struct event_set *set);

// Gives a thread events on all CPUs or on none, in a set that follows tasks and is enabled. False,
// with errno, on failure.
bool event_set_add_thread(struct event_set *set, pid_t tid);

// Opens events on CPUs that have come online since, and again on those that have been away. New
// CPUs are appended. Returns whether there were any: records from them have been missed.
bool event_set_follow_hotplug(struct event_set *set);

// Updates a CPU's running totals from the kernel.
bool event_set_read_counts(const struct event_set *set, struct cpu_events *events);

// The timebase's count on a CPU, of all the tasks that it follows.
uint64_t event_set_read_timebase(const struct event_set *set, const struct cpu_events *events);

// The share of their time so far in which the events were counting. It is below 1 if more hardware
// events are in use than the PMU has counters, and 1 where that cannot be told.
double event_set_read_running_share(const struct event_set *set);

// The records that the kernel has dropped on a CPU, also those that it has not reported yet.
// Zero before Linux 6.0.
uint64_t event_set_read_lost(const struct event_set *set, const struct cpu_events *events);
uint64_t event_set_read_lost_changes(const struct cpu_events *events);
