// Works out the rule and the location for an address in a file, when the cache has none.
#pragma once

#include "src/profiling/modules/module.h"

// Adds the rule to the module's cache. It has no location when out of memory.
struct rule rule_finder_add(const struct module_view *view, uint64_t pc, bool is_return);

// What the function that starts at `start` has done to the stack by the time it reaches `pc`.
enum prologue rule_finder_scan(const struct module_view *view, uint64_t start, uint64_t pc);

// The rule for running code, if that is in the Go function of this name.
bool rule_finder_find_go(const struct module_view *view, uint64_t pc, const char *name,
                         struct rule *rule);
