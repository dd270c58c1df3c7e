// What we tell the BPF program about processes: which are out of scope, and for the others how much
// to copy of a stack whose end it cannot find, such as a fiber's. Forgetting is always safe, since
// a process with no verdict is sampled. The loop thread owns them.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "src/profiling/capture/bpf/shared.h"

// What the walks of one process's stacks of unknown end have needed.
struct walk_history {
  pid_t pid;
  uint64_t identity;
  uint32_t deepest_bytes;
  uint32_t longest_cut_bytes;
  uint32_t walks;       // Since the last that was cut.
  bool is_never_whole;  // A walk was cut even with the longest copy.
};

// The caller sets the first two, and zeroes the rest.
struct verdicts {
  __u64 *slots;
  uint32_t max_copy_bytes;
  uint32_t evictions;
  struct walk_history histories[256];  // By a hash of the pid.
};

void verdicts_set_out(struct verdicts *verdicts, uint64_t identity);
void verdicts_set_in(struct verdicts *verdicts, uint64_t identity);
void verdicts_forget_those_out(struct verdicts *verdicts);

// The first is for a sample whose stack has an unknown end, the second for the result of its walk.
void verdicts_track_copy_size(struct verdicts *verdicts, pid_t pid, uint64_t identity);
void verdicts_adapt_copy_size(struct verdicts *verdicts, pid_t pid, uint32_t bytes, bool was_cut);
