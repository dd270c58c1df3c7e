// Finds the ends of stacks that a runtime makes itself. Unlike a copier, this is part of the BPF
// sampler and runs for every process, so that the first sample of a process is whole.
#pragma once

#include "src/profiling/runtimes/bpf.h"

// What is not known stays zero.
struct runtime_stack {
  __u64 end;
  __u64 guessed_end;  // It counts only if the stack is not one that the kernel or libc has made.
  __u64 parked_pc, parked_sp, parked_end;  // Of the stack that the thread has switched from.
};

#include "src/profiling/runtimes/go/bpf_stacks.h"

#define runtimes_find_stack go_find_stack
