#include "src/profiling/dwarf/cpp_printer.h"

#include <dwarf.h>

#include "src/base/text.h"
#include "src/profiling/symbols/demangle.h"

// NOLINTBEGIN(misc-no-recursion): cpp_printer_enter bounds it.

// Far more than any name of MAX_DEMANGLED_BYTES takes.
enum { MAX_DEPTH = 200, MAX_STEPS = 100 * 1000 };

bool cpp_printer_enter(struct cpp_printer *printer) {
  if (printer->depth >= MAX_DEPTH || ++printer->steps > MAX_STEPS ||
      printer->text.size >= MAX_DEMANGLED_BYTES) {
    return false;
  }
  printer->depth++;
  return true;
}

void cpp_print(struct cpp_printer *printer, const char *format, ...) {
  if (printer->text.size >= MAX_DEMANGLED_BYTES) return;
  char *room = (char *)buffer_room(&printer->text, MAX_DEMANGLED_BYTES + 1);
  if (!room) return;
  int length = CALL_WITH_FORMAT(vsnprintf, room, MAX_DEMANGLED_BYTES + 1);
  printer->text.size += MIN(MAX(length, 0), MAX_DEMANGLED_BYTES);
}

void cpp_print_place(struct cpp_printer *printer, Dwarf_Die *entry) {
  const char *file = dwarf_decl_file(entry);
  int line = 0, column = 0;
  dwarf_decl_line(entry, &line);
  dwarf_decl_column(entry, &column);
  if (line) cpp_print(printer, " at %s:%d:%d", text_last_path_part(file ?: ""), line, column);
}

const char *cpp_printer_symbol_of(struct cpp_printer *printer, Dwarf_Die *function,
                                  struct buffer *scratch) {
  Dwarf_Die declaration = dwarf_tree_declaration(*function);
  const char *symbol = dwarf_tree_text(function, DW_AT_linkage_name)
                           ?: dwarf_tree_text(function, DW_AT_MIPS_linkage_name)
                                  ?: symbol_names_find(printer->symbols, &declaration);
  // After a dot comes what the optimizer did to this copy.
  AUTO_FREE char *plain = symbol ? strndup(symbol, strcspn(symbol, ".")) : NULL;
  if (!plain) return NULL;
  const char *name = demangle(plain, scratch);
  if (name != plain) return name;
  return text_starts_with(plain, "_Z") ? NULL : buffer_format(scratch, "%s", plain);
}

// Such a function's symbol is its bare name, so DWARF has no need of a linkage name.
static bool has_c_linkage(struct cpp_printer *printer, Dwarf_Die *function, const char *name) {
  if (!dwarf_hasattr_integrate(function, DW_AT_external) || strchr(name, '<') ||
      text_starts_with(name, "operator")) {
    return false;
  }
  Dwarf_Die parent, declaration = dwarf_tree_declaration(*function);
  if (!dwarf_tree_parent(printer->tree, &declaration, &parent)) return true;
  if (dwarf_tag(&parent) == DW_TAG_namespace) return dwarf_diename(&parent);
  return !dwarf_tree_is_class(dwarf_tag(&parent));
}

void cpp_print_function(struct cpp_printer *printer, Dwarf_Die function) {
  if (!cpp_printer_enter(printer)) return;
  AUTO_BUFFER struct buffer scratch = {0};
  const char *symbol = cpp_printer_symbol_of(printer, &function, &scratch);
  function = dwarf_tree_description(function);
  const char *name = dwarf_tree_text(&function, DW_AT_name) ?: "";
  if (symbol || !*name || has_c_linkage(printer, &function, name)) {
    cpp_print(printer, "%s", symbol ?: name);
  } else {
    cpp_print_scope_of(printer, function);
    cpp_print_name(printer, &function, name);
    cpp_print_parameters(printer, &function, false);
  }
  cpp_printer_leave(printer);
}

void cpp_print_scope_of(struct cpp_printer *printer, Dwarf_Die entry) {
  Dwarf_Die scope, declaration = dwarf_tree_declaration(entry);
  if (!dwarf_tree_parent(printer->tree, &declaration, &scope) || !cpp_printer_enter(printer))
    return;
  size_t start = printer->text.size;
  int tag = dwarf_tag(&scope);
  if (tag == DW_TAG_namespace) {
    cpp_print_scope_of(printer, scope);
    cpp_print(printer, "%s", dwarf_diename(&scope) ?: "(anonymous namespace)");
  } else if (dwarf_tree_is_class(tag)) {
    cpp_print_class(printer, scope);
  } else if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) {
    cpp_print_function(printer, scope);
  }
  if (printer->text.size > start) cpp_print(printer, "::");
  cpp_printer_leave(printer);
}

// The ABI has short forms for these, which the demangler keeps.
static void shorten_stream(struct cpp_printer *printer, size_t start) {
  static const char *const streams[] = {"istream", "ostream", "iostream"};
  size_t length = printer->text.size - start;
  for (size_t i = 0; i < COUNT_OF(streams); i++) {
    char full[64];
    int size =
        snprintf(full, sizeof full, "std::basic_%s<char, std::char_traits<char> >", streams[i]);
    if (length != (size_t)size || memcmp(printer->text.data + start, full, length) != 0) continue;
    printer->text.size = start;
    cpp_print(printer, "std::%s", streams[i]);
    return;
  }
}

// A class that only a typedef names has that name, mangled as a type.
static void print_unnamed_class(struct cpp_printer *printer, Dwarf_Die *type) {
  AUTO_BUFFER struct buffer symbol = {0}, scratch = {0};
  const char *mangled = dwarf_tree_text(type, DW_AT_linkage_name) ?: "";
  const char *name = demangle(buffer_format(&symbol, "_Z%s", mangled), &scratch);
  if (*name && !text_starts_with(name, "_Z")) {
    cpp_print(printer, "%s", name);
    return;
  }
  cpp_print_scope_of(printer, *type);
  cpp_print(printer, "{unnamed type");
  cpp_print_place(printer, type);
  cpp_print(printer, "}");
}

void cpp_print_class(struct cpp_printer *printer, Dwarf_Die type) {
  if (!cpp_printer_enter(printer)) return;
  Dwarf_Die definition;
  if (dwarf_tree_follow(&type, DW_AT_signature, &definition)) type = definition;
  const char *name = dwarf_diename(&type);
  size_t start = printer->text.size;
  if (name) {
    cpp_print_scope_of(printer, type);
    cpp_print_name(printer, &type, name);
    shorten_stream(printer, start);
  } else if (!cpp_print_lambda(printer, &type)) {
    print_unnamed_class(printer, &type);
  }
  cpp_printer_leave(printer);
}

// NOLINTEND(misc-no-recursion)
