// Writes the name of a C++ function from its entries in DWARF, as the demangler would write its
// symbol. The parts call each other, since a type may lie in a function and a function takes types:
// cpp_printer.c has functions, scopes and classes, and cpp_types.c the other types.
#pragma once

#include "src/base/buffer.h"
#include "src/base/vector.h"
#include "src/profiling/dwarf/dwarf_tree.h"
#include "src/profiling/dwarf/symbol_names.h"

// The caller sets the first three fields, and the rest are zeros.
struct cpp_printer {
  struct dwarf_tree *tree;
  struct symbol_names *symbols;
  int gcc_version;  // The major version. Zero for another compiler.

  struct buffer text;  // Unterminated, and at most a little over MAX_DEMANGLED_BYTES.
  int depth;
  size_t steps;
};

void cpp_print_function(struct cpp_printer *printer, Dwarf_Die function);

// The rest is for those two files.

// Hostile DWARF may go in circles. Every function that can be reached from itself starts with
// cpp_printer_enter, returns if that is false, and otherwise ends with cpp_printer_leave.
bool cpp_printer_enter(struct cpp_printer *printer);
static inline void cpp_printer_leave(struct cpp_printer *printer) { printer->depth--; }

PRINTF_LIKE(2) void cpp_print(struct cpp_printer *printer, const char *format, ...);
// The demangled symbol of a function, in `scratch` if need be. Null if that is not known.
const char *cpp_printer_symbol_of(struct cpp_printer *printer, Dwarf_Die *function,
                                  struct buffer *scratch);
void cpp_print_class(struct cpp_printer *printer, Dwarf_Die type);

// The parameters in brackets. `is_for_lambda` gives the form in a lambda's name, which has "auto:1"
// for a generic parameter, and otherwise a method's qualifiers follow.
void cpp_print_parameters(struct cpp_printer *printer, Dwarf_Die *function, bool is_for_lambda);
// An entry's own name, and its template arguments.
void cpp_print_name(struct cpp_printer *printer, Dwarf_Die *entry, const char *name);
