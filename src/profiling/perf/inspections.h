// Decides when a runtime is to list the tasks or the threads of a process, and applies what it says
// of threads. It belongs to the loop thread.
#pragma once

#include "src/profiling/perf/intake.h"
#include "src/profiling/unwind/inspection_job.h"

struct inspections {
  // The caller sets these, and zeroes the rest:
  struct intake *intake;
  uint64_t start_ns;  // Of the recording, on the config's clock.
  bool wants_tasks;
  bool is_one_look;  // Then it also finds the owners of locks.

  struct hash_map processes;  // By pid.
  uv_timer_t *timer;
  bool has_ended;
};

void inspections_deinit(struct inspections *inspections);

// For each batch that has come back.
void inspections_learn(struct inspections *inspections, const struct runtime_findings *findings);
// For an ENTRY_INSPECTED. `threads` is null unless it lists those.
void inspections_take_result(struct inspections *inspections, const struct entry *entry,
                             struct inspection_result result, const struct thread_record *threads);

// Takes a last look at the tasks.
void inspections_end(struct inspections *inspections);
