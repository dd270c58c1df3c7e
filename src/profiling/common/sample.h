// A sample, as every source hands it over: a capture, or the heap profiler's library. Nothing
// that follows knows where it came from. Its pointers last only for the call that is given it.
#pragma once

#include <sys/types.h>

#include "src/base/cursor.h"
#include "src/profiling/arch/stack.h"
#include "src/profiling/unwind/loan.h"
#include "src/profiling/unwind/runtime_data.h"
#include "src/profiling/waits/wait_facts.h"

// What the CPU was running. The kernel and Perfetto's packets both use these numbers.
enum cpu_mode { CPU_MODE_UNKNOWN, CPU_MODE_KERNEL, CPU_MODE_USER, CPU_MODE_LAST = 5 };

// Addresses of code, the innermost first.
struct address_list {
  const uint64_t *items;
  size_t count;
};

struct loan_list {
  struct loan *const *items;
  size_t count;
};

// A source leaves zeros in what it does not know.
struct sample {
  uint64_t time_ns;       // On the clock that the config chose.
  uint64_t real_time_ns;  // The same moment on the real-time clock, which files' times are on.
  pid_t pid;
  pid_t tid;
  uint32_t cpu;
  enum cpu_mode cpu_mode;
  uint64_t cgroup_id;      // Any number that changes when the process moves.
  const uint64_t *counts;  // Each event's running total on this CPU.
  struct address_list kernel_chain;
  struct address_list user_chain;
  struct registers registers;  // Of the thread's user side. None is valid if it has no such side.
  struct stack_copy stack;
  enum stack_end why_no_stack;  // Zero unless the source could not get the stack.
  struct loan_list loans;       // If there are any, whoever holds them may keep the stack's bytes.
  struct runtime_copy runtime_copy;
  bool copies_runtimes;  // Whether the source makes such a copy, once it knows the process.
  bool begins_wait;      // Whether the thread leaves the CPU. A TASK_RESUMED will end that.
  bool is_copy_full;     // Whether the stack may go on beyond the copy.
  bool is_chain_full;    // Whether the two chains together are as long as the kernel makes them.
  bool is_32_bit;
  struct wait_facts wait;  // If it begins one.
  uint64_t awake_ns;       // How long the thread has run since its last wait of its own choice.
  pid_t woken_tid;       // Unless this is zero, the sample only shows who ends that thread's wait.
  struct cursor fields;  // A tracepoint's, as the name and annotations of an encoded TrackEvent.
};
