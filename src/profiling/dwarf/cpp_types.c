// The part of the C++ printer for types, parameters and template arguments.
#include <dwarf.h>
#include <inttypes.h>

#include "src/base/text.h"
#include "src/profiling/dwarf/cpp_printer.h"
#include "src/profiling/symbols/cpp_spelling.h"
#include "src/profiling/symbols/demangle.h"

// NOLINTBEGIN(misc-no-recursion): cpp_printer_enter bounds it.

enum { MAX_TYPEDEFS = 64, MAX_LIST_ITEMS = 256 };

// A type with its typedefs resolved.
struct type {
  Dwarf_Die entry;
  int tag;  // Zero for void.
  bool is_const;
  bool is_volatile;
};

typedef VECTOR(Dwarf_Die) entry_list;

static struct type type_of(Dwarf_Die entry) {
  struct type type = {.entry = entry};
  for (int i = 0; i < MAX_TYPEDEFS && dwarf_tree_follow(&type.entry, DW_AT_type, &type.entry);
       i++) {
    int tag = dwarf_tag(&type.entry);
    type.is_const |= tag == DW_TAG_const_type;
    type.is_volatile |= tag == DW_TAG_volatile_type;
    if (tag != DW_TAG_typedef && tag != DW_TAG_const_type && tag != DW_TAG_volatile_type &&
        tag != DW_TAG_restrict_type) {
      type.tag = tag;
      break;
    }
  }
  return type;
}

// Null unless the type is a pointer or a reference.
static const char *sign_of(int tag) {
  if (tag == DW_TAG_pointer_type || tag == DW_TAG_ptr_to_member_type) return "*";
  if (tag == DW_TAG_reference_type) return "&";
  return tag == DW_TAG_rvalue_reference_type ? "&&" : NULL;
}

static bool needs_brackets(int tag) {
  return tag == DW_TAG_subroutine_type || tag == DW_TAG_array_type;
}

static void print_qualifiers(struct cpp_printer *printer, struct type type) {
  cpp_print(printer, "%s%s", type.is_const ? " const" : "", type.is_volatile ? " volatile" : "");
}

static char last_letter(const struct cpp_printer *printer) {
  return printer->text.size ? (char)printer->text.data[printer->text.size - 1] : '\0';
}

static void print_respelled(struct cpp_printer *printer, const char *text, size_t length) {
  if (printer->text.size < MAX_DEMANGLED_BYTES)
    cpp_spelling_append(&printer->text, text, MIN(length, MAX_DEMANGLED_BYTES));
}

// A declaration has a part on each side of the place for a name, as in `void (*` and `)(int)`.
static void print_left(struct cpp_printer *printer, struct type type) {
  if (!cpp_printer_enter(printer)) return;
  struct type inner = type_of(type.entry);
  Dwarf_Die owner;
  if (needs_brackets(type.tag)) {
    inner.is_const |= type.is_const;
    inner.is_volatile |= type.is_volatile;
    print_left(printer, inner);
    if (inner.tag != DW_TAG_array_type) cpp_print(printer, " ");
  } else if (sign_of(type.tag)) {
    print_left(printer, inner);
    if (needs_brackets(inner.tag)) cpp_print(printer, "(");
    if (dwarf_tree_follow(&type.entry, DW_AT_containing_type, &owner)) {
      if (!needs_brackets(inner.tag)) cpp_print(printer, " ");
      cpp_print_class(printer, owner);
      cpp_print(printer, "::");
    }
    cpp_print(printer, "%s", sign_of(type.tag));
  } else if (!type.tag || type.tag == DW_TAG_base_type || type.tag == DW_TAG_unspecified_type) {
    const char *name = type.tag ? dwarf_diename(&type.entry) ?: "?" : "void";
    print_respelled(printer, name, strlen(name));
  } else {
    cpp_print_class(printer, type.entry);
  }
  if (!needs_brackets(type.tag)) print_qualifiers(printer, type);
  cpp_printer_leave(printer);
}

static void print_bounds(struct cpp_printer *printer, Dwarf_Die *array) {
  if (last_letter(printer) == ')') cpp_print(printer, " ");
  DWARF_EACH_CHILD (range, array) {
    Dwarf_Attribute attribute;
    Dwarf_Word last;
    if (dwarf_formudata(dwarf_attr(&range, DW_AT_upper_bound, &attribute), &last)) {
      cpp_print(printer, "[]");
    } else {
      cpp_print(printer, "[%" PRIu64 "]", last + 1);
    }
  }
}

static void print_right(struct cpp_printer *printer, struct type type) {
  if ((!needs_brackets(type.tag) && !sign_of(type.tag)) || !cpp_printer_enter(printer)) return;
  struct type inner = type_of(type.entry);
  if (type.tag == DW_TAG_subroutine_type) cpp_print_parameters(printer, &type.entry, false);
  if (type.tag == DW_TAG_array_type) print_bounds(printer, &type.entry);
  if (sign_of(type.tag) && needs_brackets(inner.tag)) cpp_print(printer, ")");
  print_right(printer, inner);
  cpp_printer_leave(printer);
}

static void print_type(struct cpp_printer *printer, struct type type) {
  print_left(printer, type);
  print_right(printer, type);
}

static bool is_parameter(int tag) {
  return tag == DW_TAG_formal_parameter || tag == DW_TAG_unspecified_parameters;
}

static bool is_template_argument(int tag) {
  return tag == DW_TAG_template_type_parameter || tag == DW_TAG_template_value_parameter ||
         tag == DW_TAG_GNU_template_template_param;
}

// gcc lists each template argument of a generic lambda twice.
static bool is_repeated(const entry_list *list, Dwarf_Die *entry) {
  const char *name = dwarf_diename(entry);
  if (!name || !text_starts_with(name, "auto:")) return false;
  VECTOR_EACH (earlier, list) {
    if (!strcmp(name, dwarf_diename(earlier) ?: "")) return true;
  }
  return false;
}

// The children of one kind, with those of packs in their place.
static entry_list list_children(Dwarf_Die *parent, bool (*is_wanted)(int tag)) {
  entry_list list = {0};
  DWARF_EACH_CHILD (child, parent) {
    int tag = dwarf_tag(&child);
    if (is_wanted(tag) && list.count < MAX_LIST_ITEMS && !is_repeated(&list, &child))
      (void)VECTOR_PUSH(&list, child);
    if (tag != DW_TAG_GNU_formal_parameter_pack && tag != DW_TAG_GNU_template_parameter_pack)
      continue;
    DWARF_EACH_CHILD (item, &child) {
      if (is_wanted(dwarf_tag(&item)) && list.count < MAX_LIST_ITEMS)
        (void)VECTOR_PUSH(&list, item);
    }
  }
  return list;
}

// DWARF has a generic lambda only for each set of types that it was called with. A parameter is
// taken to be generic if it has the type of the next template argument, or refers to that.
static bool print_if_generic(struct cpp_printer *printer, struct type type, Dwarf_Die *argument,
                             size_t number) {
  struct type given = type_of(*argument), inner = type_of(type.entry);
  if (type.entry.addr == given.entry.addr) {
    bool is_reference = type.tag == DW_TAG_reference_type;  // Only auto&& gives it that type.
    cpp_print(printer, "auto:%zu%s", number, is_reference ? "&&" : "");
    return true;
  }
  if (!sign_of(type.tag) || inner.entry.addr != given.entry.addr) return false;
  cpp_print(printer, "auto:%zu%s%s", number, inner.is_const && !given.is_const ? " const" : "",
            sign_of(type.tag));
  return true;
}

void cpp_print_parameters(struct cpp_printer *printer, Dwarf_Die *function, bool is_for_lambda) {
  entry_list parameters = list_children(function, is_parameter), generics = {0};
  if (is_for_lambda) generics = list_children(function, is_template_argument);
  struct type object = {0};
  size_t count = 0, generic_count = 0;
  cpp_print(printer, "(");
  VECTOR_EACH (parameter, &parameters) {
    struct type type = type_of(*parameter);
    if (dwarf_hasattr_integrate(parameter, DW_AT_artificial)) {
      if (parameter == parameters.items) object = type_of(type.entry);
      continue;
    }
    if (count++) cpp_print(printer, ", ");
    type.is_const = type.is_volatile = false;  // A function's type ignores these qualifiers.
    if (dwarf_tag(parameter) == DW_TAG_unspecified_parameters) {
      cpp_print(printer, "...");
    } else if (generic_count < generics.count &&
               print_if_generic(printer, type, &generics.items[generic_count], generic_count + 1)) {
      generic_count++;
    } else {
      print_type(printer, type);
    }
  }
  cpp_print(printer, ")");
  VECTOR_FREE(&parameters);
  VECTOR_FREE(&generics);
  if (is_for_lambda) return;
  print_qualifiers(printer, object);
  if (dwarf_hasattr_integrate(function, DW_AT_reference)) cpp_print(printer, " &");
  if (dwarf_hasattr_integrate(function, DW_AT_rvalue_reference)) cpp_print(printer, " &&");
}

// Null for a type whose constants are written with a cast.
static const char *suffix_of(struct type type) {
  static const char *const suffixes[][2] = {{"int", ""},
                                            {"unsigned int", "u"},
                                            {"long int", "l"},
                                            {"long unsigned int", "ul"},
                                            {"long long int", "ll"},
                                            {"long long unsigned int", "ull"}};
  const char *name = type.tag == DW_TAG_base_type ? dwarf_diename(&type.entry) : NULL;
  for (size_t i = 0; name && i < COUNT_OF(suffixes); i++) {
    if (!strcmp(name, suffixes[i][0])) return suffixes[i][1];
  }
  return NULL;
}

static bool print_value(struct cpp_printer *printer, Dwarf_Die *argument) {
  Dwarf_Attribute attribute;
  Dwarf_Word value;
  struct type type = type_of(*argument);
  if ((type.tag != DW_TAG_base_type && type.tag != DW_TAG_enumeration_type) ||
      dwarf_formudata(dwarf_attr(argument, DW_AT_const_value, &attribute), &value)) {
    return false;
  }
  if (!strcmp(dwarf_diename(&type.entry) ?: "", "bool")) {
    cpp_print(printer, "%s", value ? "true" : "false");
    return true;
  }
  if (!suffix_of(type)) {
    cpp_print(printer, "(");
    print_type(printer, (struct type){type.entry, type.tag, false, false});
    cpp_print(printer, ")");
  }
  bool is_negative = (int64_t)value < 0 && attribute.form != DW_FORM_data8;
  cpp_print(printer, "%s%" PRIu64 "%s", is_negative ? "-" : "", is_negative ? -value : value,
            suffix_of(type) ?: "");
  return true;
}

// False if one has a form that we cannot write.
static bool print_arguments(struct cpp_printer *printer, const entry_list *arguments) {
  cpp_print(printer, "%s<", last_letter(printer) == '<' ? " " : "");
  VECTOR_EACH (argument, arguments) {
    if (argument != arguments->items) cpp_print(printer, ", ");
    const char *name = dwarf_tree_text(argument, DW_AT_GNU_template_name);
    if (name) {
      cpp_print(printer, "%s", name);
    } else if (dwarf_tag(argument) == DW_TAG_template_type_parameter) {
      print_type(printer, type_of(*argument));
    } else if (!print_value(printer, argument)) {
      return false;
    }
  }
  cpp_print(printer, "%s>", last_letter(printer) == '>' ? " " : "");
  return true;
}

// The name has the arguments too, but there two lambdas read the same. So it serves only where the
// entries are incomplete, as they are for a class that is only declared.
void cpp_print_name(struct cpp_printer *printer, Dwarf_Die *entry, const char *name) {
  size_t length = cpp_spelling_base_length(name);
  print_respelled(printer, name, length);
  size_t start = printer->text.size;
  entry_list arguments = list_children(entry, is_template_argument);
  if (!arguments.count || arguments.count < cpp_spelling_count_arguments(name + length) ||
      !print_arguments(printer, &arguments)) {
    printer->text.size = start;
    print_respelled(printer, name + length, strlen(name + length));
  }
  VECTOR_FREE(&arguments);
}

// NOLINTEND(misc-no-recursion)
