// The rules that the helper process derives from the instructions of code with no CFI. It is asked
// for a block at a time, and the module keeps the answers.
#pragma once

#include "src/profiling/modules/module.h"

// The row for an address of the file, whatever CFI there may be. Its rule is RULE_UNREADABLE_FILE
// if the file cannot be read for now.
struct derived_row derived_rules_find(const struct module_view *view, uint64_t address);

// The same for a walk that does not know the frame pointer. Only RULE_DERIVED_FROM_SP is of use
// then.
struct rule derived_rules_find_from_sp(const struct module_view *view, uint64_t address);

// The rule at an address in a running function of a JIT, or a builtin that runs in such frames. The
// key names the function, until module_forget_derived is called with it.
struct rule derived_rules_find_in_jit(const struct module_view *view, uint64_t key, uint64_t start,
                                      uint64_t size, uint64_t address);

// Gives a module the rules for the code that starts at `first`, which is where a block, an FDE or a
// gap between FDEs starts. False when out of memory.
bool derived_rules_keep(struct module *module, uint64_t first, const struct derived_row *rows,
                        size_t count);

// For generated code. The view shows the module whose map or jitdump has named the function.
struct rule derived_rules_find_in_named(const struct module_view *view,
                                        const struct named_range *function, uint64_t address);

// The rules for generated code whose function is unknown. All zeros is an empty set.
struct tail_rules {
  struct tail_rule {
    uint64_t code;  // A hash of the process and the address.
    uint64_t until_ns;
    struct rule rule;
  } slots[4096];
};

// Reads the process's code from the address on, up to where it returns.
struct rule derived_rules_find_in_tail(struct tail_rules *rules, const struct module_view *view,
                                       uint64_t pc);
