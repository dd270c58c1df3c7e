// Copies the calling thread's registers and stack, without ever faulting. The thread may be running
// on a coroutine's stack or a signal stack, whose end is unknown and whose neighbours come and go,
// so nothing that one copy learns about memory is kept for the next. Any thread may call these.
#pragma once

#include "src/profiling/memory/protocol.h"

// Learns where threads have their stacks. It takes the main thread's pthread_t, or zero, and must
// precede any copy.
void stack_copy_find_layout(uintptr_t main_descriptor);

struct stack_range {
  uintptr_t start;
  size_t size;
  bool is_own;       // Whether it lies in the stack that the thread was started with.
  bool reaches_top;  // Of that stack.
};

// Stores the registers that a call preserves, and returns the stack pointer. The caller's frame
// must last until the stack is copied.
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

// Says what to copy, from the stack pointer upwards.
struct stack_range stack_copy_plan(uintptr_t sp, size_t limit_bytes);

// Returns how many bytes were copied, and changes errno.
size_t stack_copy_take(struct stack_range range, void *out);

// Whether the eight bytes at an address can be read. The test changes errno.
bool stack_copy_is_readable(uintptr_t address);

// Copies memory that may be unmapped at any moment, as read(2) would. `tid` is zero or the
// caller's.
ssize_t stack_copy_by_kernel(pid_t *tid, uintptr_t address, void *out, size_t bytes);
