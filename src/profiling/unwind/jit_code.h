// The module of a process's generated code. Its names come from the process's map file, which is
// read as it grows.
#pragma once

#include "src/profiling/unwind/module.h"

struct module *jit_code_create(struct module_context *context);

// The rule has no location when out of memory.
struct rule jit_code_rule(const struct module_view *view, uint64_t pc, bool is_return);
