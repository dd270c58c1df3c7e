// An instance's processes and threads, kept up to date from a capture's reports of changes, which
// must arrive in the order of time. /proc supplies only what existed before. For the loop thread
// only.
#pragma once

#include "src/base/vector.h"
#include "src/profiling/process/process.h"
#include "src/profiling/waits/wait_ending.h"

enum task_change_kind {
  TASK_FORKED,  // The ids are the new thread's or process's.
  TASK_RAN_EXEC,
  TASK_RENAMED,
  TASK_MAPPED_CODE,
  TASK_EXITED,
  TASK_FOUND_LATE,  // The task's earlier changes may have gone unreported.
  // Only for off-CPU time, and the table ignores them:
  TASK_PREEMPTED,
  TASK_RESUMED,
};

// Each kind sets the fields that it has.
struct task_change {
  enum task_change_kind kind;
  uint64_t time_ns;  // These two are as in a sample.
  uint64_t real_time_ns;
  pid_t pid;
  pid_t tid;
  pid_t parent_pid;
  pid_t parent_tid;
  uint32_t cpu;
  const char *name;
  struct mapping_report mapping;
  // Whether it comes from a look at /proc, of a capture that follows only its targets. A mapping
  // may then be known already, and a new process is a target whatever its parent is by now.
  bool is_found_later;
  struct wait_ending wait;  // Of the wait that a TASK_RESUMED ends.
};

struct process_table {
  struct process_context context;
  bool has_had_descendants;  // Whether any process has come into scope by its descent.
  struct hash_map processes;
  struct hash_map threads;
  TAILQ_HEAD(, thread) exited;  // Oldest first.
  size_t exited_count;
  VECTOR(pid_t) unscanned;
};

void process_table_init(struct process_table *table, struct process_context context);
void process_table_deinit(struct process_table *table);

// Reads the processes that exist already, a few milliseconds' worth at a time. True when done.
// A process that is sampled before its turn is read then.
void process_table_begin_scan(struct process_table *table);
bool process_table_scan(struct process_table *table);

void process_table_apply(struct process_table *table, const struct task_change *change);
// Whether a process is in the part of an exec that maps its new program.
bool process_table_is_loading(const struct process_table *table, pid_t pid);
// Changes were lost, so everything must be read again.
void process_table_on_loss(struct process_table *table);

// The thread of a sample, or null if it is out of scope. `cgroup_id` only needs to change when
// the process moves.
struct thread *process_table_for_sample(struct process_table *table, pid_t pid, pid_t tid,
                                        uint64_t cgroup_id, bool is_in_kernel);

// Whether any of the scope's ancestors or their descendants has not exited.
bool process_table_has_live_descendants(const struct process_table *table);

// Forgets threads whose exit went unreported.
void process_table_sweep(struct process_table *table);
