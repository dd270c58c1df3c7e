// The general step where libunwind cannot take it. It evaluates a row as libdw's operations give
// it.
#pragma once

#include "src/profiling/common/unwind/cfi.h"

bool cfi_evaluate(Dwarf_Frame *row, struct general_step *step);
