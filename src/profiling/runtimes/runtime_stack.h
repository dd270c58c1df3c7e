// What a capture asks of a runtime that makes its own stacks. BPF programs include this too.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

struct stack_query {
  __u64 sp, fp;
  __u64 thread_pointer;    // Zero if unknown, as is the next.
  __u64 context_register;  // r14 on x86-64, and x28 on arm64.
};

// What is not known stays zero.
struct runtime_stack {
  __u64 end;  // Of the sampled stack, if the runtime has made that.
  // Of the thread's own stack. It counts only if neither the kernel nor libc has made that.
  __u64 guessed_end;
  // Of another stack that holds callers. With no end, it is the thread's own.
  __u64 parked_pc, parked_link, parked_sp, parked_end;
  __u64 hint;  // The runtime's own. The caller keeps it from one search to the next.
};

// A read that faults costs as much as the whole sample, so none is tried on a mere number.
static inline __attribute__((always_inline)) bool may_be_pointer(__u64 word) {
  return word >= 0x10000 && !(word & 0xffff000000000007);
}
