// The step from a frame to its caller for a row of CFI that fits in no rule, such as a signal
// frame's or one with expressions. libunwind takes it, over the copied stack.
//
// libunwind never sees a program's own CFI: it reads no .debug_frame, knows no signed return
// addresses, and can be made to crash or loop. It gets the one row, restated in forms that are
// safe.
#pragma once

#include <elfutils/libdw.h>
#include <libunwind.h>

#include "src/profiling/arch/cpu.h"

enum step_result { STEP_DONE, STEP_NEEDS_REGISTER, STEP_OUTSIDE_COPY, STEP_FAILED };

struct general_step {
  const struct stack_copy *stack;
  const struct registers *callee;
  const struct cpu_facts *facts;  // Of the code that the row describes.
  // Results:
  struct registers caller;
  bool is_signal_frame;
  uint64_t failed_address;  // With STEP_OUTSIDE_COPY.
};

// Destroy it with unw_destroy_addr_space. Null when out of memory.
unw_addr_space_t general_step_create_space(void);

enum step_result general_step_take(unw_addr_space_t space, Dwarf_Frame *row,
                                   struct general_step *step);
