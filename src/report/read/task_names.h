// Follows what the processes and threads of a recording are called, as its packets go by. A thread
// is one task of the profile for each name that it has had. All zeros is a fresh one.
#pragma once

#include "src/report/model/profile.h"

// Each sequence is in the order of time, but one may lag behind another. So the present tasks are
// kept by sequence and id, and under sequence zero for those that name nothing themselves.
struct task_names {
  struct hash_map processes;
  struct hash_map threads;
  struct hash_map earlier_threads;  // By a hash of the task, for one that takes a name again.
  uint32_t labels;                  // Of the trace, which each process gets.
};

void task_names_deinit(struct task_names *names);

// Reads a ProcessTree.
void task_names_read(struct task_names *names, struct profile *profile, uint32_t sequence,
                     struct cursor tree);

// The thread's task at this point of the sequence. Zero when out of memory.
uint32_t task_names_find(struct task_names *names, struct profile *profile, uint32_t sequence,
                         int32_t pid, int32_t tid);
// The same for the thread that stands for a process's tasks.
uint32_t task_names_find_tasks(struct task_names *names, struct profile *profile, uint32_t sequence,
                               int32_t pid);

// The process of a thread that has been named, or else the tid itself.
int32_t task_names_pid_of(const struct task_names *names, const struct profile *profile,
                          int32_t tid);
