// Keeps the history of a process's jitdump up to date, through a helper.
#pragma once

#include "src/profiling/jit/jit_state.h"

// Null if the process has none.
const struct mapping *jit_dump_reader_find(const struct address_space *space);

// Reads what is new, once in a batch.
void jit_dump_reader_catch_up(struct jit_code *jit, const struct address_space *space);
