// The names of sampled processes and threads, so that a trace needs no other data source.
#pragma once

#include "src/profiling/perf/entries.h"
#include "src/profiling/process/process.h"

void task_names_add_now(struct unwind_feed *feed, struct thread *thread, uint64_t epoch,
                        clockid_t clock, uint64_t time_ns);

// Adds an entry with the thread's name and its process's, unless this epoch has them.
static inline void task_names_add(struct unwind_feed *feed, struct thread *thread, uint64_t epoch,
                                  clockid_t clock, uint64_t time_ns) {
  if (UNLIKELY(thread->named_in_epoch != epoch || thread->process->named_in_epoch != epoch)) {
    task_names_add_now(feed, thread, epoch, clock, time_ns);
  }
}
