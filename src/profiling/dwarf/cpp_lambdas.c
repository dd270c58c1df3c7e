// The part of the C++ printer for the classes of lambdas. gcc gives them no name in DWARF. In a
// symbol they read `main::{lambda(int)#2}`, where the number counts the lambdas of the function.
#include <dwarf.h>

#include "src/base/text.h"
#include "src/profiling/dwarf/cpp_printer.h"
#include "src/profiling/symbols/cpp_spelling.h"

// NOLINTBEGIN(misc-no-recursion): cpp_printer_enter bounds it.

// From this version on, gcc counts only the lambdas that have the same parameters.
enum { GCC_COUNTS_BY_PARAMETERS = 13 };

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

bool cpp_print_lambda(struct cpp_printer *printer, Dwarf_Die *type) {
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
  cpp_print_scope_of(printer, *type);
  cpp_print(printer, "%s%s{lambda", variable ?: "", variable ? "::" : "");
  size_t parameters = printer->text.size;
  print_parameters(printer, &lambda);
  if (is_local || variable) {
    cpp_print(printer, "#%lu", is_local ? number_of(printer, &lambda, &scope, parameters) : 1);
  } else {
    cpp_print_place(printer, type);
  }
  cpp_print(printer, "}");
  return true;
}

// NOLINTEND(misc-no-recursion)
