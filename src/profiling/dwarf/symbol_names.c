#include "src/profiling/dwarf/symbol_names.h"

#include "src/profiling/dwarf/dwarf_tree.h"
#include "src/profiling/elf/elf_symbols.h"

void symbol_names_deinit(struct symbol_names *names) {
  hash_map_deinit(&names->addresses);
  hash_map_deinit(&names->symbols);
}

void symbol_names_add_copy(struct symbol_names *names, Dwarf_Die *function, uint64_t address) {
  hash_map_put(&names->addresses, (uintptr_t)dwarf_tree_declaration(*function).addr,
               (void *)(uintptr_t)address);  // NOLINT(performance-no-int-to-ptr)
}

// The variants of a constructor or a destructor differ in the digit after a C or a D.
static bool is_same_function(const char *left, const char *right) {
  size_t length = strcspn(left, ".");
  if (length != strcspn(right, ".")) return false;
  for (size_t i = 0; i < length; i++) {
    if (left[i] != right[i] && (!i || !strchr("CD", left[i - 1]))) return false;
  }
  return true;
}

// Where functions with equal code were folded into one, the address does not say which is meant,
// and gets an empty name.
static void read_symbols(struct symbol_names *names) {
  struct symbol_collector collector = {0};
  elf_symbols_collect(names->file, &collector);
  VECTOR_EACH (symbol, &collector.candidates) {
    if (symbol->binding != SYMBOL_LOCAL || !symbol->size) continue;
    const char *known = hash_map_get(&names->symbols, symbol->start);
    bool is_folded = known && !is_same_function(known, symbol->name);
    hash_map_put(&names->symbols, symbol->start, is_folded ? "" : (char *)symbol->name);
  }
  symbol_collector_deinit(&collector);
  names->has_read_symbols = true;
}

const char *symbol_names_find(struct symbol_names *names, Dwarf_Die *declaration) {
  void *address = hash_map_get(&names->addresses, (uintptr_t)declaration->addr);
  if (!address) return NULL;
  if (!names->has_read_symbols) read_symbols(names);
  const char *name = hash_map_get(&names->symbols, (uintptr_t)address);
  return name && *name ? name : NULL;
}
