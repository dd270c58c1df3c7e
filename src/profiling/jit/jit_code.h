// The module of a process's generated code. A frame gets the name that its address had at the
// sample's time, from the process's jitdump or JIT map, or else from an ancestor's map as it was at
// the fork.
#pragma once

#include "src/profiling/modules/module_cache.h"

struct module *jit_code_create(struct module_context *context);
void jit_code_destroy(struct jit_code *jit);
size_t jit_code_memory_bytes(const struct jit_code *jit);

// The importer tells mappings of one path apart by their build ids, so each process gets one.
struct build_id jit_code_build_id(const struct space_owner *owner);

// Reads a process's map, has it watched from now on, and checks any code that it has just moved.
void jit_code_look_early(struct module_cache *cache, const struct address_space *space);

// Whether the process has neither a JIT map nor a jitdump.
bool jit_code_lacks_names(struct module_cache *cache, const struct address_space *space);

// The rule has no location when out of memory.
struct rule jit_code_rule(const struct module_view *view, uint64_t pc, bool is_return);
