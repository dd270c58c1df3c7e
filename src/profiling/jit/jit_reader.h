// Brings the history of a process's generated code up to date with its JIT map, through the helper.
#pragma once

#include "src/profiling/jit/jit_state.h"

// A runtime names code before it runs it, so one reading serves all the samples of a batch. False
// if the history may lack a line that was written before the time.
bool jit_reader_catch_up(struct jit_code *jit, const struct space_owner *owner, uint64_t time_ns);
