// Derives the rules for one function that a JIT has made, or for one of V8's builtins. For the
// helper process.
//
// Such code need not keep to the calling convention: it may pop its arguments, and hold its return
// address in a register meanwhile. So the frame's shape is carried forwards from the start, and a
// later contradiction does not undo it. Where that leaves doubt, the way back from a return
// decides.
#pragma once

#include "src/profiling/disassembly/rule_deriver.h"

// The range is the function. False when out of memory.
bool jit_rule_deriver_run(struct decoder *decoder, const struct code_range *range,
                          derived_rules *rules);
