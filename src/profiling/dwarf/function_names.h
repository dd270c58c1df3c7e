// The name of a function in DWARF, which is to be the same whether or not it was inlined. Mostly
// DWARF has its symbol. gcc leaves that out for C++ functions that other files cannot call: static
// ones, lambdas, and all in anonymous namespaces and local classes.
#pragma once

#include "src/profiling/dwarf/dwarf_tree.h"
#include "src/profiling/dwarf/symbol_names.h"

// The caller sets `symbols.file`, and the rest are zeros.
struct function_names {
  struct symbol_names symbols;
  struct dwarf_tree tree;
  struct hash_map printed;  // Names, by the address of the function's declaration.
};

void function_names_deinit(struct function_names *names);

// `unit` holds the code. The name may be mangled or empty, and lasts as long as
// `names`.
const char *function_names_find(struct function_names *names, Dwarf_Die *unit, Dwarf_Die *function);
