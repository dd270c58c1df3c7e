// A module's call frame information (CFI), as libdw reads it. Its table has a row for each address,
// which says where the caller's registers are. Nearly every row fits in a rule.
#pragma once

#include "src/profiling/modules/module.h"

// The row for an address of the file, or null. The caller frees it.
Dwarf_Frame *cfi_find_row(const struct module *module, uint64_t address);

// The rule at an address that an FDE covers. It is RULE_GENERAL if the row does not fit in one.
struct rule cfi_rule(const struct module *module, uint64_t address);
// The same, and faster, for a caller that has found the FDE.
struct rule cfi_rule_in(const struct module *module, const struct fde_range *fde, uint64_t address);

bool cfi_is_signal_frame(const struct module *module, uint64_t address);

// The next two functions are false on a CPU that has no link register.
// Whether the return address is in that register, and nothing is pushed, as at a function's start.
bool cfi_has_no_frame_at(const struct module *module, uint64_t address);
// Whether the function makes a frame, and its CFI never takes that down. Unless the function never
// returns, such CFI holds only at calls. clang writes it for arm64, by default up to version 14.
bool cfi_lacks_epilogues(const struct module *module, const struct fde_range *function);
