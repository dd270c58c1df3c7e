// The module of a process's generated code. A frame gets the name that its address had at the
// sample's time, from the process's jitdump or JIT map, or else from an ancestor's map as it was at
// the fork.
#pragma once

#include "src/profiling/modules/module_cache.h"

extern const struct jit_operations jit_code_operations;

// Reads a process's map, has it watched from now on, and checks any code that it has just moved.
void jit_code_look_early(struct module_cache *cache, const struct address_space *space);

// Whether the process has neither a JIT map nor a jitdump.
bool jit_code_lacks_names(struct module_cache *cache, const struct address_space *space);

// The key of a function's derived rules. The parts that a jitdump gives its lines share one.
uint64_t jit_code_key_of(const struct named_range *function);

struct jit_frame {
  uint32_t location;                   // Zero when out of memory.
  const struct named_range *function;  // Null if the address has no name.
  struct module *module;               // That of the process whose map or jitdump gave the name.
};

struct jit_frame jit_code_find(const struct module_view *view, uint64_t address);
