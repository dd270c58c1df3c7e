// Finds the tasks of running targets that may have no events: their descendants, and threads that
// began after the targets' were listed. It belongs to the loop thread.
//
// A task inherits the events that its creator had when the fork began, and the kernel does not say
// whether it did. So each task that is new to us gets events of its own, and where it has two, the
// decoder keeps the samples of one.
#pragma once

#include "src/profiling/capture/capture.h"
#include "src/profiling/process/family.h"

// All zeros is one that has not run yet.
struct task_search {
  struct proc proc;
  pid_vector processes;     // The targets, and then the descendants that were found.
  struct hash_map threads;  // Those that have been met.
  // Those that a run after the first has found, until they are announced.
  VECTOR(struct task_id) late_threads;
};

// Gives a thread its events. False, with errno, on failure.
typedef bool task_adder(void *context, pid_t tid);

// Adds each thread that it has not met before, and notes those that could not be added.
void task_search_run(struct task_search *search, const struct task_targets *targets,
                     task_adder *add, void *context, struct trace_notes *notes);
// Tells the sink of the late threads, once it has had all the changes from before their events.
void task_search_announce(struct task_search *search, struct capture_sink *sink, clockid_t clock);
void task_search_deinit(struct task_search *search);
