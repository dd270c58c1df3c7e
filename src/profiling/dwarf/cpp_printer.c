#include "src/profiling/dwarf/cpp_printer.h"

#include <dwarf.h>

#include "src/base/text.h"
#include "src/profiling/symbols/cpp_spelling.h"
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

// " at FILE:LINE:COLUMN", for what has no better name.
static void print_place(struct cpp_printer *printer, Dwarf_Die *entry) {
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

// What holds the entry, and "::". Nothing for the global namespace.
static void print_scope_of(struct cpp_printer *printer, Dwarf_Die entry);

void cpp_print_function(struct cpp_printer *printer, Dwarf_Die function) {
  if (!cpp_printer_enter(printer)) return;
  AUTO_BUFFER struct buffer scratch = {0};
  const char *symbol = cpp_printer_symbol_of(printer, &function, &scratch);
  function = dwarf_tree_description(function);
  const char *name = dwarf_tree_text(&function, DW_AT_name) ?: "";
  if (symbol || !*name || has_c_linkage(printer, &function, name)) {
    cpp_print(printer, "%s", symbol ?: name);
  } else {
    print_scope_of(printer, function);
    cpp_print_name(printer, &function, name);
    cpp_print_parameters(printer, &function, false);
  }
  cpp_printer_leave(printer);
}

static void print_scope_of(struct cpp_printer *printer, Dwarf_Die entry) {
  Dwarf_Die scope, declaration = dwarf_tree_declaration(entry);
  if (!dwarf_tree_parent(printer->tree, &declaration, &scope) || !cpp_printer_enter(printer))
    return;
  size_t start = printer->text.size;
  int tag = dwarf_tag(&scope);
  if (tag == DW_TAG_namespace) {
    print_scope_of(printer, scope);
    cpp_print(printer, "%s", dwarf_diename(&scope) ?: "(anonymous namespace)");
  } else if (dwarf_tree_is_class(tag)) {
    cpp_print_class(printer, scope);
  } else if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) {
    cpp_print_function(printer, scope);
  }
  if (printer->text.size > start) cpp_print(printer, "::");
  cpp_printer_leave(printer);
}

// From this version on, gcc counts only the lambdas that have the same parameters.
enum { GCC_COUNTS_BY_PARAMETERS = 13 };

// gcc gives the class of a lambda no name in DWARF. In a symbol it reads `main::{lambda(int)#2}`,
// where the number counts the lambdas of the function.
struct lambda {
  Dwarf_Die type;
  Dwarf_Die call;  // The first operator(). All zeros if the compiler left that out.
  int line;
  int column;
};

typedef VECTOR(struct lambda) lambda_list;

static bool read_lambda(Dwarf_Die type, struct lambda *lambda) {
  int tag = dwarf_tag(&type);
  if ((tag != DW_TAG_structure_type && tag != DW_TAG_class_type) || dwarf_diename(&type))
    return false;
  *lambda = (struct lambda){.type = type};
  bool is_lambda = false;
  DWARF_EACH_CHILD (member, &type) {
    const char *name = dwarf_tag(&member) == DW_TAG_subprogram ? dwarf_diename(&member) : NULL;
    if (!name) continue;
    bool is_call = text_starts_with(name, "operator()");
    if (is_call && !lambda->call.addr) lambda->call = member;
    is_lambda |= strstr(name, "<lambda>") == name + (*name == '~') ||
                 (is_call && dwarf_hasattr(&member, DW_AT_artificial));
  }
  dwarf_decl_line(&type, &lambda->line);
  dwarf_decl_column(&type, &lambda->column);
  return is_lambda;
}

// The name of the class as a symbol has it, in `scratch`. Null if no symbol is known.
static const char *name_in_symbol(struct cpp_printer *printer, struct lambda *lambda,
                                  struct buffer *scratch) {
  DWARF_EACH_CHILD (member, &lambda->type) {
    if (!text_starts_with(dwarf_diename(&member) ?: "", "operator()")) continue;
    const char *symbol = cpp_printer_symbol_of(printer, &member, scratch);
    size_t length = symbol ? cpp_spelling_callable_length(symbol) : 0;
    if (!length) continue;
    scratch->data[length] = '\0';
    return symbol;
  }
  return NULL;
}

static void list_lambdas(struct cpp_printer *printer, Dwarf_Die *scope, lambda_list *list) {
  if (!cpp_printer_enter(printer)) return;
  DWARF_EACH_CHILD (child, scope) {
    struct lambda lambda;
    if (dwarf_tag(&child) == DW_TAG_lexical_block) list_lambdas(printer, &child, list);
    if (read_lambda(child, &lambda)) (void)VECTOR_PUSH(list, lambda);
  }
  cpp_printer_leave(printer);
}

// Lambdas that one macro made have the same place.
static int compare_places(const void *left, const void *right) {
  const struct lambda *a = left, *b = right;
  return COMPARE(a->line, b->line)
             ?: COMPARE(a->column, b->column)
                    ?: COMPARE((uintptr_t)a->type.addr, (uintptr_t)b->type.addr);
}

static void print_parameters(struct cpp_printer *printer, struct lambda *lambda) {
  if (lambda->call.addr) cpp_print_parameters(printer, &lambda->call, true);
}

// `parameters` is where those of the first start in the printer's text, which ends with them.
static bool counts_with(struct cpp_printer *printer, size_t parameters, struct lambda *other) {
  if (printer->gcc_version < GCC_COUNTS_BY_PARAMETERS) return true;
  size_t end = printer->text.size, length = end - parameters;
  print_parameters(printer, other);
  bool is_same = printer->text.size - end == length &&
                 !memcmp(printer->text.data + parameters, printer->text.data + end, length);
  printer->text.size = end;
  return is_same;
}

// DWARF may lack a lambda that left no code. So the count starts from the nearest earlier one that
// has a symbol, and then no two get the same number.
static unsigned long number_of(struct cpp_printer *printer, struct lambda *lambda,
                               Dwarf_Die *function, size_t parameters) {
  lambda_list list = {0};
  list_lambdas(printer, function, &list);
  VECTOR_SORT(&list, compare_places);
  AUTO_BUFFER struct buffer scratch = {0};
  unsigned long number = 1;
  for (size_t i = list.count; i--;) {
    struct lambda *other = &list.items[i];
    if (compare_places(other, lambda) >= 0 || !counts_with(printer, parameters, other)) continue;
    const char *sign = strrchr(name_in_symbol(printer, other, &scratch) ?: "", '#');
    number += sign ? strtoul(sign + 1, NULL, 10) : 1;
    if (sign) break;
  }
  VECTOR_FREE(&list);
  return number;
}

// Outside a function, a lambda goes by the variable that it initializes. Null if none has its type.
static const char *variable_of(Dwarf_Die *scope, const struct lambda *lambda) {
  DWARF_EACH_CHILD (child, scope) {
    Dwarf_Die type;
    if (dwarf_tag(&child) != DW_TAG_variable || !dwarf_tree_follow(&child, DW_AT_type, &type) ||
        dwarf_peel_type(&type, &type)) {
      continue;
    }
    if (type.addr == lambda->type.addr) return dwarf_diename(&child);
  }
  return NULL;
}

// False, with nothing written, unless the class is a lambda's.
static bool print_lambda(struct cpp_printer *printer, Dwarf_Die *type) {
  struct lambda lambda;
  Dwarf_Die scope;
  if (!read_lambda(*type, &lambda) || !dwarf_tree_parent(printer->tree, type, &scope)) return false;
  AUTO_BUFFER struct buffer scratch = {0};
  const char *known = name_in_symbol(printer, &lambda, &scratch);
  if (known) {
    cpp_print(printer, "%s", known);
    return true;
  }
  bool is_local = dwarf_tag(&scope) == DW_TAG_subprogram;
  const char *variable = is_local ? NULL : variable_of(&scope, &lambda);
  print_scope_of(printer, *type);
  cpp_print(printer, "%s%s{lambda", variable ?: "", variable ? "::" : "");
  size_t parameters = printer->text.size;
  print_parameters(printer, &lambda);
  if (is_local || variable) {
    cpp_print(printer, "#%lu", is_local ? number_of(printer, &lambda, &scope, parameters) : 1);
  } else {
    print_place(printer, type);
  }
  cpp_print(printer, "}");
  return true;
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
  print_scope_of(printer, *type);
  cpp_print(printer, "{unnamed type");
  print_place(printer, type);
  cpp_print(printer, "}");
}

void cpp_print_class(struct cpp_printer *printer, Dwarf_Die type) {
  if (!cpp_printer_enter(printer)) return;
  Dwarf_Die definition;
  if (dwarf_tree_follow(&type, DW_AT_signature, &definition)) type = definition;
  const char *name = dwarf_diename(&type);
  size_t start = printer->text.size;
  if (name) {
    print_scope_of(printer, type);
    cpp_print_name(printer, &type, name);
    shorten_stream(printer, start);
  } else if (!print_lambda(printer, &type)) {
    print_unnamed_class(printer, &type);
  }
  cpp_printer_leave(printer);
}

// NOLINTEND(misc-no-recursion)
