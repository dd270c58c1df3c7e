// Finds the symbol of a function in DWARF that has no linkage name, through a copy of the function
// that was not inlined.
#pragma once

#include <elfutils/libdw.h>

#include "src/profiling/elf/elf_file.h"

// The caller sets the first field, and the rest are zeros.
struct symbol_names {
  const struct elf_file *file;

  struct hash_map addresses;  // Of the copies, by the address of their function's declaration.
  bool has_read_symbols;
  struct hash_map symbols;  // The names of local functions, by their address.
};

void symbol_names_deinit(struct symbol_names *names);

// Notes that the code of a function starts at an address.
void symbol_names_add_copy(struct symbol_names *names, Dwarf_Die *function, uint64_t address);

// Returns the mangled name of the function that an entry declares, or null. It may have a suffix
// that starts with a dot.
const char *symbol_names_find(struct symbol_names *names, Dwarf_Die *declaration);
