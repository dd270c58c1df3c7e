// Has the unwinder look for languages' runtimes in the processes in scope, as soon as they map one
// and before any sample leads there, and passes on what it finds. A runtime in a file of another
// name is found by its first sample. It belongs to the loop thread.
#pragma once

#include "src/profiling/capture/capture.h"
#include "src/profiling/common/unwind_queue.h"

// The caller sets the first three, and zeroes the rest.
struct runtime_search {
  struct unwind_feed *feed;
  struct process_context *context;
  bool is_wanted;
  uint64_t looks;                // How many it has asked for.
  struct hash_map python_files;  // The identities of files that have turned out to hold one.
  struct hash_map pythons;       // struct python_build, by the address of the vDSO.
};

void runtime_search_deinit(struct runtime_search *search);

// Searches a process unless that has been done, and otherwise any mapping at the address.
void runtime_search_look(struct runtime_search *search, struct process *process, uint64_t address);
void runtime_search_learn(struct runtime_search *search, const struct runtime_findings *findings);

// Null unless the process is known to have one.
const struct python_build *runtime_search_find_python(const struct runtime_search *search,
                                                      const struct process *process);
