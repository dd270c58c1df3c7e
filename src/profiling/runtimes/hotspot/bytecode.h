// What a method's bytecode says of its compiled code.
#pragma once

#include "src/profiling/runtimes/remote_memory.h"

// False only if the bytecode surely calls no method, so that nothing can be inlined into it.
bool bytecode_may_call(struct remote_memory *memory, uint64_t start, uint32_t size);
