// One look at what a runtime knows of its tasks or its threads, in a process that runs on. What is
// read may be torn or stale, so a runtime checks it, and leaves out what has changed meanwhile.
#pragma once

#include <sys/types.h>

#include "src/profiling/runtimes/remote_memory.h"
#include "src/profiling/unwind/runtime_data.h"

enum { MAX_TASKS = 1 << 20, MAX_INSPECTED_THREADS = 1 << 15, MAX_FULL_NAME_BYTES = 256 };

struct inspection_request {
  struct runtime_layout layout;  // With the file's own addresses.
  uint64_t bias;
  uint64_t hint;  // What the last such look at this process left, or zero.
  bool is_of_tasks;
  bool wants_owners;  // For threads.
};

// Stands for all the tasks that have one stack. So many bytes follow, padded to whole words: of the
// stack if there is a `pc`, and otherwise of a runtime's copy.
struct task_record {
  uint32_t count;
  uint32_t bytes;
  uint64_t pc, sp, link;
  bool is_runnable;  // Whether it lacks only a thread to run it.
  bool is_cut;
};

// Ids are as the process itself knows them.
struct thread_record {
  pid_t tid;
  pid_t owner;  // Of the lock that it waits for, or zero.
  uint32_t holds_interpreter_lock;
  char name[MAX_FULL_NAME_BYTES];
  char lock[MAX_FULL_NAME_BYTES];  // Such as "the monitor of a java.lang.Object".
};

// The caller sets the first three, and zeroes the rest.
struct inspection {
  struct inspection_request request;  // The runtime may change its hint.
  struct remote_memory memory;
  // Reads the memory as it is now, past the pages that `memory` keeps.
  bool (*read_now)(struct inspection *inspection, uint64_t address, void *out, size_t bytes);
  struct buffer records;
  struct hash_map task_offsets;  // Plus one, by key.
};

void inspection_deinit(struct inspection *inspection);

// Counts one task. Tasks with one key have one stack, and only the first one's bytes are kept.
void inspection_add_task(struct inspection *inspection, uint64_t key, struct task_record task,
                         const void *bytes);

// The name is in UTF-8, and is cut at a whole character if it is too long.
void inspection_add_thread(struct inspection *inspection, struct thread_record thread,
                           const struct buffer *name);

static inline uint64_t inspection_word(struct inspection *inspection, uint64_t address) {
  return remote_memory_number(&inspection->memory, address, sizeof(uint64_t));
}
