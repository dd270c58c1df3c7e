// Has the unwinder look for languages' runtimes in the processes in scope, as soon as they map a
// file with a runtime's usual name, and keeps what it finds. A runtime in a file of another name is
// found by its first sample. It belongs to the loop thread.
#pragma once

#include "src/profiling/capture/capture.h"
#include "src/profiling/common/unwind_queue.h"
#include "src/profiling/runtimes/copier.h"

// The caller sets the first four, and zeroes the rest.
struct runtime_search {
  struct unwind_feed *feed;
  struct process_context *context;
  struct capture *const *capture;  // The capture is told of each guess, to prepare for it.
  bool is_wanted;
  uint64_t looks;               // How many it has asked for.
  struct hash_map known_files;  // By a file's identity, the id of the runtime that it holds.
  struct runtime_copier copier;
  uint64_t copy_count;
};

void runtime_search_deinit(struct runtime_search *search);

// Searches a process unless that has been done, and otherwise any mapping at the address.
void runtime_search_look(struct runtime_search *search, struct process *process, uint64_t address);
// A runtime with no file of its own lies in the program's.
void runtime_search_look_at_program(struct runtime_search *search, const struct process *process);
void runtime_search_learn(struct runtime_search *search, const struct runtime_findings *findings);

// Tells the capture of a process, if that runs a runtime which has been found. It may be null.
void runtime_search_announce(struct runtime_search *search, const struct process *process);

// Adds a runtime's frames to the sample of a blocked thread, through /proc. They last until the
// next call, and are true only if the thread did not run meanwhile.
void runtime_search_copy_blocked(struct runtime_search *search, const struct process *process,
                                 struct sample *sample);
