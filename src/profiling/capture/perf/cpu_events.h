// A CPU's perf events and their two rings. They belong to an event_set, on the loop thread.
//
// A ring is owned by an event that counts nothing, and the real events write into it. So the ring
// outlives the tasks that they follow, and the events that end when a CPU goes offline.
#pragma once

#include <uv.h>

#include "src/profiling/capture/perf/counts.h"
#include "src/profiling/capture/perf/merge.h"

struct event_ring {
  struct merge_source source;
  struct cpu_events *cpu;
  int fd;
  struct decoder *decoder;  // Set by the decoder that reads the ring.
  uv_poll_t *poll;          // Set and closed by whoever watches the ring.
};

// What the decoder knows of the records that one CPU has lost.
struct cpu_losses {
  uint64_t dropped;    // Samples that we could not use, until they are reported.
  uint64_t announced;  // Lost records that the kernel has told us of,
  uint64_t reported;   // and those that we have told the sink of.
  uint64_t missed_periods;
  uint64_t skipped_samples;    // As in capture_losses. The copier sets this.
  uint64_t full_position;      // In `samples`: its head when it was last seen with no room.
  uint64_t overflow_position;  // In `changes`. Zero unless records may be missing there.
  uint64_t throttled_at_ns;
  uint64_t throttled_ns;
};

struct cpu_events {
  uint32_t number;
  struct event_ring samples;  // Not mapped if the CPU is not sampled, or when polling.
  struct event_ring changes;  // Mappings, names, forks and exits. Mapped only with a scope.
  VECTOR(int) leaders;        // For the whole CPU, or one for each task.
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
