// Copies the calling thread's registers and stack, without ever faulting. Asking libc for a
// thread's stack would deadlock in the allocations that libc makes to answer.
#pragma once

#include "src/profiling/memory/protocol.h"

// What a thread has learned of its stack. All zeros is nothing.
struct known_stack {
  uintptr_t lowest;  // All from here to the top is readable.
};

// Where frames end in this process.
struct stack_layout {
  uintptr_t main_top;
  size_t below_descriptor_bytes;  // From the top of a thread's frames to its pthread_t.
};

struct stack_layout stack_copy_find_layout(void);

struct stack_range {
  uintptr_t start;
  size_t size;
  bool is_readable;  // Known to be, so that no system call is needed.
  bool reaches_top;
};

// Stores those that a call preserves, and returns the stack pointer. The caller's frame must last
// until the stack is copied.
static inline __attribute__((always_inline)) uintptr_t stack_copy_registers(
    uint64_t words[HEAP_REGISTER_COUNT]) {
#if defined(__x86_64__)
  __asm__ volatile(
      "mov %%rbx, 8(%0); mov %%rbp, 48(%0); mov %%rsp, 56(%0)\n"
      "mov %%r12, 104(%0); mov %%r13, 112(%0); mov %%r14, 120(%0); mov %%r15, 128(%0)\n"
      "1: lea 1b(%%rip), %%rax; mov %%rax, 64(%0)" ::"D"(words)
      : "rax", "memory");
  return words[7];
#else
  __asm__ volatile(
      "stp x19, x20, [%0, 24]; stp x21, x22, [%0, 40]; stp x23, x24, [%0, 56]\n"
      "stp x25, x26, [%0, 72]; stp x27, x28, [%0, 88]; stp x29, x30, [%0, 104]\n"
      "1: mov x9, sp; adr x10, 1b; stp x9, x10, [%0, 120]" ::"r"(words)
      : "x9", "x10", "memory");
  return words[15];
#endif
}

struct stack_range stack_copy_plan(struct known_stack *known, struct stack_layout layout,
                                   uintptr_t sp, size_t limit_bytes);

// Returns how many bytes could be read.
size_t stack_copy_take(struct known_stack *known, struct stack_range range, void *out);
