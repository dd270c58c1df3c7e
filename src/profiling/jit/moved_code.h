// Code that a process has copied from a file to other memory at the same address, as programs do to
// run on huge pages. A helper process compares that memory with the file. The functions that are
// equal then count as mapped from the file, and the others as generated code.
#pragma once

#include "src/profiling/jit/jit_state.h"
#include "src/profiling/modules/module_cache.h"

// For a view whose module has no image. If the address is in moved code, this points the view at
// the file. In any case it narrows the view's mapping to what is of the same kind as the address.
void moved_code_enter(struct module_cache *cache, struct module_view *view, uint64_t address);

// Checks a process that has just mapped something over a file, in case it ends before its samples
// come. The copy may be unfinished, so the first sample checks again.
void moved_code_look_early(struct module_cache *cache, struct moved_code *moved,
                           const struct address_space *space);

void moved_code_deinit(struct moved_code *moved);
