// Works out the rule and the location for an address, when the cache has none.
#pragma once

#include "src/profiling/unwind/runtime_reader.h"

// A file's rule is added to its module's cache. The rule has no location when out of memory.
struct rule rule_finder_find(struct runtime_reader *readers, const struct module_view *view,
                             uint64_t pc, bool is_return);

// What the function that starts at `start` has done to the stack by the time it reaches `pc`.
enum prologue rule_finder_scan(const struct module_view *view, uint64_t start, uint64_t pc);
