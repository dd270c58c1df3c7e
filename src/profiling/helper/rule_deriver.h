// Derives unwind rules from the instructions of code that has no CFI. For the helper process.
//
// A frame's shape is known where a function starts and where it returns. From those places it is
// carried along the code, forwards and backwards, so that it also reaches the cases of a jump
// table, functions that never return, and functions whose start nothing shows. Then every way
// from one instruction to another is checked. Code that contradicts itself anywhere gets no rule.
#pragma once

#include "src/base/vector.h"
#include "src/profiling/helper/elf_file.h"
#include "src/profiling/unwind/rule.h"

// Sorted. Each holds from the address in its key up to the next one's. Where there is no derived
// rule, the kind is RULE_FRAME_POINTER if the code nearby keeps one, and otherwise RULE_NO_DATA.
typedef VECTOR(struct rule) derived_rules;

// On failure the reply names the problem.
bool rule_deriver_run(const struct elf_file *file, const struct code_range *range,
                      derived_rules *rules, struct file_reply *reply);
