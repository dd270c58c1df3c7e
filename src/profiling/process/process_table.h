// An instance's processes and threads, kept up to date from the kernel's records, which must
// arrive in the order of time. /proc supplies only what existed before. It belongs to the loop
// thread. Times are on the real-time clock, to be compared with those of files.
#pragma once

#include "src/base/vector.h"
#include "src/profiling/process/process.h"

struct process_table {
  struct process_context context;
  struct hash_map processes;
  struct hash_map threads;
  TAILQ_HEAD(, thread) exited;  // Oldest first.
  size_t exited_count;
  VECTOR(pid_t) unscanned;
};

void process_table_init(struct process_table *table, struct process_context context);
void process_table_deinit(struct process_table *table);

// Reads the processes that exist already, a few milliseconds' worth at a time. True when done.
// One that is sampled before its turn is read then.
void process_table_begin_scan(struct process_table *table);
bool process_table_scan(struct process_table *table);

void process_table_on_fork(struct process_table *table, pid_t pid, pid_t tid, pid_t parent_pid,
                           pid_t parent_tid, uint64_t time_ns);
void process_table_on_exit(struct process_table *table, pid_t pid, pid_t tid, uint64_t time_ns);
void process_table_on_rename(struct process_table *table, pid_t pid, pid_t tid, const char *name);
void process_table_on_exec(struct process_table *table, pid_t pid, const char *name,
                           uint64_t time_ns);
void process_table_on_map(struct process_table *table, pid_t pid, pid_t tid,
                          const struct mapping_report *report, uint64_t time_ns);
// Records were lost, so everything must be read again.
void process_table_on_loss(struct process_table *table);

// The thread of a sample, or null if it is out of scope. `cgroup_id` only needs to change when
// the process moves.
struct thread *process_table_for_sample(struct process_table *table, pid_t pid, pid_t tid,
                                        uint64_t cgroup_id, bool is_in_kernel);

// Forgets threads whose exit went unreported.
void process_table_sweep(struct process_table *table);
