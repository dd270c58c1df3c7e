// What a search found for an earlier address close by. Most new addresses of a large program lie in
// the same function and the same row of CFI as such a one, which spares them the searches.
#pragma once

#include "src/profiling/modules/module.h"

// Null for a module that has few rules so far.
struct nearby_code *nearby_code_at(struct module *module, uint64_t address);

// These give what image_find and cfi_rule_in would. `nearby` may be null.
const struct fde_range *nearby_code_find_fde(struct nearby_code *nearby, const struct image *image,
                                             uint64_t address);
const struct symbol *nearby_code_find_symbol(struct nearby_code *nearby, const struct image *image,
                                             uint64_t address);
struct rule nearby_code_find_rule(struct nearby_code *nearby, const struct module *module,
                                  const struct fde_range *fde, uint64_t address);
