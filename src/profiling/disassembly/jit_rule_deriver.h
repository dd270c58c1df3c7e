// Derives the rules for one running function that a JIT has made, or for one of V8's builtins. For
// the helper process.
//
// Such code keeps a frame pointer, but need not keep to the calling convention: it pops its
// arguments, and holds its return address in a register meanwhile. So all that we work out is where
// the function has no frame of its own, which is where its frame pointer would skip its caller.
#pragma once

#include "src/profiling/disassembly/rule_deriver.h"

// The range is the function. False when out of memory.
bool jit_rule_deriver_run(struct decoder *decoder, const struct code_range *range,
                          derived_rules *rules);
