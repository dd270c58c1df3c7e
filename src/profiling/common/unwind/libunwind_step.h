// The general step for .eh_frame, taken by libunwind over the copied stack.
#pragma once

#include "src/profiling/common/unwind/cfi.h"

// Destroy it with unw_destroy_addr_space. Null when out of memory.
unw_addr_space_t libunwind_create_space(void);

bool libunwind_step(unw_addr_space_t space, struct general_step *step);
