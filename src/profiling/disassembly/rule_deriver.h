// Derives unwind rules from the instructions of code that has no CFI.
//
// A frame's shape is known where a function starts and where it returns. From those places it is
// carried along the code, forwards and backwards, so that it also reaches the cases of a jump
// table, functions that never return, and functions whose start nothing shows. Then every way
// from one instruction to another is checked. Code that contradicts itself anywhere gets no rule.
#pragma once

#include "src/base/vector.h"
#include "src/profiling/arch/derived_row.h"
#include "src/profiling/disassembly/code_range.h"
#include "src/profiling/disassembly/decoder.h"

typedef VECTOR(struct derived_row) derived_rules;  // Sorted.

// False when out of memory.
bool rule_deriver_run(struct decoder *decoder, const struct code_range *range,
                      derived_rules *rules);
