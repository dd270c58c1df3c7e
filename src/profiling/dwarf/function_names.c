#include "src/profiling/dwarf/function_names.h"

#include <dwarf.h>

#include "src/base/text.h"
#include "src/profiling/dwarf/cpp_printer.h"
#include "src/profiling/symbols/demangle.h"

void function_names_deinit(struct function_names *names) {
  symbol_names_deinit(&names->symbols);
  dwarf_tree_deinit(&names->tree);
  hash_map_free_all(&names->printed);
}

static bool is_cpp(Dwarf_Die *unit) {
  enum { CPP_17 = 0x2a, CPP_20 = 0x2b };  // Newer than our dwarf.h.
  int language = dwarf_srclang(unit);
  return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
         language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
         language == CPP_17 || language == CPP_20;
}

// With -g1 a unit has only functions and variables, with no scopes and no parameters.
static bool has_types(Dwarf_Die *unit) {
  DWARF_EACH_CHILD (child, unit) {
    int tag = dwarf_tag(&child);
    if ((tag != DW_TAG_subprogram && tag != DW_TAG_variable) || dwarf_hasattr(&child, DW_AT_type))
      return true;
  }
  return false;
}

// From a text such as "GNU C++17 12.2.0 -O2".
static int gcc_version_of(Dwarf_Die *unit) {
  const char *producer = dwarf_tree_text(unit, DW_AT_producer) ?: "";
  const char *version = text_starts_with(producer, "GNU ") ? strchr(producer + 4, ' ') : NULL;
  return version ? (int)strtol(version, NULL, 10) : 0;
}

static const char *print(struct function_names *names, Dwarf_Die *unit, Dwarf_Die *function,
                         const char *name, uint64_t key) {
  struct cpp_printer printer = {&names->tree, &names->symbols, .gcc_version = gcc_version_of(unit)};
  if (has_types(unit)) {
    cpp_print_function(&printer, *function);
  } else {
    AUTO_BUFFER struct buffer scratch = {0};
    cpp_print(&printer, "%s", cpp_printer_symbol_of(&printer, function, &scratch) ?: name);
  }
  bool is_cut = printer.text.size >= MAX_DEMANGLED_BYTES;
  if (is_cut) printer.text.size = MAX_DEMANGLED_BYTES;
  if (buffer_append_string(&printer.text, is_cut ? "..." : "") && !printer.text.failed)
    hash_map_put_copy(&names->printed, key, printer.text.data, printer.text.size);
  buffer_deinit(&printer.text);
  return hash_map_get(&names->printed, key) ?: name;
}

const char *function_names_find(struct function_names *names, Dwarf_Die *unit,
                                Dwarf_Die *function) {
  const char *symbol = dwarf_tree_text(function, DW_AT_linkage_name)
                           ?: dwarf_tree_text(function, DW_AT_MIPS_linkage_name);
  // In C, a linkage name is an internal alias.
  if (symbol && (text_starts_with(symbol, "_Z") || text_starts_with(symbol, "_R"))) return symbol;
  const char *name = dwarf_tree_text(function, DW_AT_name) ?: "";
  Dwarf_Die declaration = dwarf_tree_declaration(*function), home;
  // With LTO it may come from a unit in another language. One that dwz made names no language.
  if (dwarf_diecu(&declaration, &home, NULL, NULL) && dwarf_srclang(&home) > 0) unit = &home;
  if (symbol || !is_cpp(unit)) return name;
  uint64_t key = (uintptr_t)declaration.addr;
  return hash_map_get(&names->printed, key) ?: print(names, unit, function, name, key);
}
