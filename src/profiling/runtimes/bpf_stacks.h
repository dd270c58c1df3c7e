// Finds the ends of stacks that a runtime makes itself. Unlike a copier, this is part of the BPF
// sampler and runs for every process, so that the first sample of a process is whole.
#pragma once

#include "src/profiling/runtimes/bpf.h"

#define GO_STACKS_FUNCTION VERIFIED_ONCE
#define GO_LOOP(count, step, context) bpf_loop(count, step, context, 0)
// The compiler would not pass an argument that is never used, and the verifier demands it.
#define GO_READ(memory, address, out)                                  \
  ({                                                                   \
    __asm__ volatile("" : : "r"(memory));                              \
    !bpf_probe_read_user(out, sizeof *(out), (const void *)(address)); \
  })
#include "src/profiling/runtimes/go/stacks.h"

static __always_inline void runtimes_find_stack(struct runtime_stack *found,
                                                const struct user_registers *registers,
                                                __u64 thread) {
#ifdef FOR_X86_64
  struct stack_query query = {registers->sp, registers->general[4], thread, registers->general[1]};
#else
  struct stack_query query = {registers->sp, registers->general[29], thread,
                              registers->general[28]};
#endif
  go_find_stack(found, &query, 0);
}
