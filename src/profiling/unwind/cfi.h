// A module's call frame information (CFI), as libdw reads it. Its table has a row for each address,
// which says where the caller's registers are. Nearly every row fits in a rule.
#pragma once

#include "src/profiling/unwind/module.h"

// The FDE that covers an address of the file, or null.
const struct fde_range *cfi_find_function(const struct module *module, uint64_t address);

// The row for an address of the file, or null. The caller frees it.
Dwarf_Frame *cfi_find_row(const struct module *module, uint64_t address);

// The rule at an address that an FDE covers. It is RULE_GENERAL if the row does not fit in one.
struct rule cfi_rule(const struct module *module, uint64_t address);

bool cfi_is_signal_frame(const struct module *module, uint64_t address);
