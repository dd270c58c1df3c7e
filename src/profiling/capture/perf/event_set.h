// A capture's perf events and their rings, on each CPU. It belongs to the loop thread.
//
// A ring is owned by an event that counts nothing, and the real events write into it. So it
// outlives the tasks that they follow, and the events that end when a CPU goes offline.
#pragma once

#include <uv.h>

#include "src/profiling/capture/capture.h"
#include "src/profiling/capture/perf/counts.h"
#include "src/profiling/capture/perf/merge.h"

struct cpu_events;
struct stack_copier;

struct event_ring {
  struct merge_source source;
  struct cpu_events *cpu;
  int fd;
  struct decoder *decoder;  // Set by the one that reads it.
  uv_poll_t *poll;          // Set and closed by whoever watches the ring.
};

// What the decoder knows of the records that one CPU has lost.
struct cpu_losses {
  uint64_t dropped;    // Samples that we could not use, until they are reported.
  uint64_t announced;  // By the kernel's records.
  uint64_t reported;   // To the sink.
  uint64_t missed_periods;
  uint64_t full_position;      // In `samples`: its head when it was last seen with no room.
  uint64_t overflow_position;  // In `changes`. Zero unless records may be missing there.
  uint64_t throttled_at_ns;
  uint64_t throttled_ns;
};

struct cpu_events {
  uint32_t number;
  struct event_ring samples;  // Not mapped if the CPU is not sampled, or when polling.
  struct event_ring changes;  // Mappings, names, forks and exits. Mapped only with a scope.
  VECTOR(int) leaders;        // One, or one for each task.
  VECTOR(int) others;
  // With a copier, its two events among `others`, which write into `samples` and into `changes`.
  int receipts;
  int wakeup;
  bool is_open;
  uint64_t enabled_ns;  // The event's time at the last check, which stops once the CPU was offline.
  uint64_t members;     // A bit for each of the config's events that this CPU has.
  struct cpu_counts counts;
  struct hash_map chosen_events;  // By tid, the id of the event whose samples the decoder keeps.
  struct cpu_losses losses;
};

struct event_set {
  const struct capture_config *config;
  struct record_layout layout;
  struct stack_copier *copier;  // Null if the kernel copies the stacks.
  bool inherits_readings;  // Whether an inherited event may carry its count, as from Linux 6.12.
  size_t ring_bytes;
  size_t max_chain_frames;  // The kernel's limit, or zero if unknown.
  uint32_t stack_bytes;
  bool has_reduced_stack;  // To fit the locked-memory limit.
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

// The timebase's count on a whole CPU, or zero.
uint64_t event_set_read_timebase(const struct event_set *set, const struct cpu_events *events);

// The share of their time so far in which the events were counting. It is below 1 if more hardware
// events are in use than the PMU has counters, and 1 where that cannot be told.
double event_set_read_running_share(const struct event_set *set);

// The records that the kernel has dropped on a CPU, also those that it has not reported yet.
// Zero before Linux 6.0.
uint64_t event_set_read_lost(const struct event_set *set, const struct cpu_events *events);
uint64_t event_set_read_lost_changes(const struct cpu_events *events);
