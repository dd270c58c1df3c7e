// Reads what /proc says of a traced thread. Files stay open while descriptors last, since reading
// one that is open costs a third of opening it.
#pragma once

#include "src/profiling/capture/ptrace/tracer/state.h"

void task_files_init(struct tracer *tracer);

// Each is false, and sets `has_ended`, if the thread has.
bool task_files_read_schedule(struct tracer *tracer, struct traced_thread *thread,
                              struct schedule *schedule);
bool task_files_read_stat(struct tracer *tracer, struct traced_thread *thread,
                          struct proc_stat *stat);

// For any file "schedstat" that is open.
bool task_files_read_schedule_at(int file, struct schedule *schedule);

// Of a thread that counts as running.
enum run_state { THREAD_ON_CPU, THREAD_PREEMPTED, THREAD_JUST_WOKEN };

// Also updates the thread's record of it.
enum run_state task_files_find_run_state(struct tracer *tracer, struct traced_thread *thread);

// False if the thread had no CPU at the last such call, and has had none since.
static inline bool task_files_may_be_on_cpu(const struct traced_thread *thread) {
  const struct run_state_record *record = &thread->run_state;
  return record->is_on_cpu || thread->schedule.turns != record->schedule.turns ||
         thread->schedule.cpu_ns != record->schedule.cpu_ns;
}

// Opens the process's file of its memory.
void task_files_open_memory(struct tracer *tracer, const struct traced_thread *thread);

// If descriptors are running out, closes all those that can be opened again.
void task_files_make_room(struct tracer *tracer);
