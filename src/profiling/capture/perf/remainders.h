// Stands for the CPU time that inherited clocks never sample. Each task's event starts a whole
// period anew, and what it has counted since its last sample is lost at the task's exit. So a task
// that is shorter than a period has no sample at all. It belongs to the loop thread.
//
// The kernel adds each task's count to the event that it inherited from. What that sum has beyond
// the samples is shared out among the tasks that have just ended, as samples with a marker. The
// kernel could also report each task's own count at its exit, but it would write that into another
// CPU's ring, with no lock.
#pragma once

#include "src/profiling/capture/perf/event_set.h"

struct ended_task {
  pid_t pid, tid;
  uint32_t cpu;
  uint64_t most_ns;  // That it can have lost.
};

// All zeros is a fresh one.
struct remainders {
  struct hash_map births;  // By thread, the time of its fork.
  VECTOR(struct ended_task) ended;
  uint64_t next_reading_ns;
  uint64_t counted_ns;  // By the kernel, on all CPUs. Zero unless this pass has read it.
  int64_t ignored_ns;   // The part that no task which ended can have used.
  uint64_t unpaid_ns;   // Shared out, but not yet enough for a sample.
};

void remainders_deinit(struct remainders *remainders);
bool remainders_are_lost(const struct capture_config *config);

// The rest is for such a config.
void remainders_note_change(struct remainders *remainders, const struct event_set *set,
                            const struct task_change *change);
void remainders_begin_pass(struct remainders *remainders, const struct event_set *set,
                           uint64_t now_ns);
void remainders_end_pass(struct remainders *remainders, const struct event_set *set,
                         struct capture *capture);
