// The stacks of waits, each kept once with the signs that its names give. It belongs to the loop
// thread.
#pragma once

#include "src/profiling/common/frame_table.h"
#include "src/profiling/waits/wait_signs.h"

struct wait_stack {
  size_t references;
  struct frame_stack stack;
  struct wait_signs signs;
  uint32_t frames[];  // Each holds a reference.
};

// The caller sets the table, and zeroes the rest.
struct wait_stacks {
  struct frame_table *table;
  struct hash_map by_hash;  // Each holds a reference.
};

// Returns a new reference, or null for an empty stack or when out of memory. The frames of the BPF
// hook that took the sample are left out.
struct wait_stack *wait_stacks_hold(struct wait_stacks *stacks, struct frame_stack stack,
                                    bool is_task);
void wait_stacks_release(struct wait_stacks *stacks, struct wait_stack *stack);  // Takes null too.
void wait_stacks_deinit(struct wait_stacks *stacks);
