// Brings the histories of a process's JIT map and jitdump up to date, through the helper.
#pragma once

#include "src/profiling/jit/jit_state.h"

// A runtime names code before it runs it, so one reading serves all the samples of a batch. False
// if the history may lack a line that was written before the time.
bool jit_reader_catch_up(struct jit_code *jit, const struct space_owner *owner, uint64_t time_ns);

// Null if the process has no jitdump.
const struct mapping *jit_reader_find_dump(const struct address_space *space);
// Reads what is new in the jitdump, once in a batch.
void jit_reader_catch_up_dump(struct jit_code *jit, const struct address_space *space);
