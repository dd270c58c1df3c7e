// A module's call frame information, through libdw: as a rule where one can say it, and else as a
// general step.
#pragma once

#include <libunwind.h>

#include "src/profiling/common/unwind/module.h"

// The FDE that covers an address of the file, or null.
const struct symbol *cfi_find_function(const struct module *module, uint64_t address);

// The rule at an address that an FDE covers.
struct rule cfi_rule(const struct module *module, uint64_t address);

enum step_result { STEP_DONE, STEP_NEEDS_REGISTER, STEP_OUTSIDE_COPY, STEP_FAILED };

// One general step, from the registers of a frame to those of its caller.
struct general_step {
  const struct module *module;
  uint64_t address;  // Where to look up the CFI, in the file's terms.
  uint64_t bias;     // What the process adds to such addresses.
  const struct stack_copy *stack;
  const struct registers *callee;
  // Results:
  struct registers caller;
  bool is_signal_frame;
  enum step_result failure;  // The reason for the last read that failed.
  uint64_t failed_address;
};

enum step_result cfi_step(unw_addr_space_t libunwind, struct general_step *step);

// What both ways of stepping read through. On failure they note the reason.
bool cfi_read_register(struct general_step *step, uint64_t dwarf_number, uint64_t *value);
bool cfi_read_stack(struct general_step *step, uint64_t address, uint64_t *value);
// Loads a register of the caller from where the CFI says that it was saved.
void cfi_restore_from(struct general_step *step, int slot, uint64_t address);
void cfi_keep(struct general_step *step, int slot);
