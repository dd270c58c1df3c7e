#include "src/profiling/dwarf/line_reader.h"

#include <dwarf.h>

enum { MAX_NESTING = 128 };

// Both kinds of range begin with their start and end.
static int compare_starts(const void *left, const void *right) {
  return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int compare_address(const void *key, const void *item) {
  const uint64_t *address = key, *range = item;
  return *address < range[0] ? -1 : *address >= range[1];
}

#define FIND_RANGE(vector, address)                                        \
  ((vector)->count ? bsearch(&(address), (vector)->items, (vector)->count, \
                             VECTOR_ITEM_SIZE(vector), compare_address)    \
                   : NULL)

// A linker moves the ranges of code that it discarded to an address near zero or the top.
static bool is_kept(uint64_t start, uint64_t end) { return start > 1 && start < end; }

void line_reader_init(struct line_reader *reader, const struct elf_file *file, Dwarf *dwarf) {
  *reader = (struct line_reader){.names.symbols.file = file};
  struct unit_range range;
  for (Dwarf_CU *unit = NULL;
       !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &range.unit, NULL);) {
    reader->has_unit = true;
    Dwarf_Addr base;
    for (ptrdiff_t at = 0;
         (at = dwarf_ranges(&range.unit, at, &base, &range.start, &range.end)) > 0;) {
      if (is_kept(range.start, range.end)) (void)VECTOR_PUSH(&reader->units, range);
    }
  }
  VECTOR_SORT(&reader->units, compare_starts);
}

void line_reader_deinit(struct line_reader *reader) {
  VECTOR_FREE(&reader->units);
  VECTOR_FREE(&reader->functions);
  function_names_deinit(&reader->names);
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
static void index_functions(struct line_reader *reader, Dwarf_Die *parent, int depth) {
  struct function_range range;
  Dwarf_Die *child = &range.function;
  if (depth > MAX_NESTING || dwarf_child(parent, child)) return;
  do {
    int tag = dwarf_tag(child);
    Dwarf_Addr base;
    for (ptrdiff_t at = 0; tag == DW_TAG_subprogram &&
                           (at = dwarf_ranges(child, at, &base, &range.start, &range.end)) > 0;) {
      if (is_kept(range.start, range.end)) (void)VECTOR_PUSH(&reader->functions, range);
    }
    if (tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_lexical_block ||
        tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
        (tag == DW_TAG_subprogram && !dwarf_hasattr(child, DW_AT_declaration))) {
      index_functions(reader, child, depth + 1);
    }
  } while (!dwarf_siblingof(child, child));
}

static void index_unit(struct line_reader *reader, Dwarf_Die *unit) {
  if (reader->indexed_unit == unit->addr) return;
  reader->indexed_unit = unit->addr;
  reader->functions.count = 0;
  uint8_t type = 0;
  Dwarf_Die split = {0};
  dwarf_cu_info(unit->cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
  if (type == DW_UT_skeleton && !split.addr) reader->lacks_split_unit = true;
  reader->full_unit = type == DW_UT_skeleton && split.addr ? split : *unit;
  index_functions(reader, &reader->full_unit, 0);
  VECTOR_SORT(&reader->functions, compare_starts);
  VECTOR_EACH (range, &reader->functions)
    symbol_names_add_copy(&reader->names.symbols, &range->function, range->start);
}

// Moves from a scope to the one inside it that holds the address.
static bool descend(Dwarf_Die *scope, uint64_t address) {
  Dwarf_Die child;
  if (dwarf_child(scope, &child)) return false;
  do {
    int tag = dwarf_tag(&child);
    if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
        dwarf_haspc(&child, address) > 0) {
      *scope = child;
      return true;
    }
  } while (!dwarf_siblingof(&child, &child));
  return false;
}

static void locate_call(Dwarf_Die *unit, Dwarf_Die *call, struct source_line *line) {
  Dwarf_Attribute attribute;
  Dwarf_Word number;
  Dwarf_Files *files;
  if (!dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &number)) line->line = number;
  if (!dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &number) &&
      !dwarf_getsrcfiles(unit, &files, NULL)) {
    line->file = dwarf_filesrc(files, number, NULL, NULL);
  }
}

size_t line_reader_find(struct line_reader *reader, uint64_t address,
                        struct source_line lines[MAX_INLINE_DEPTH]) {
  struct unit_range *range = FIND_RANGE(&reader->units, address);
  if (!range) return 0;
  index_unit(reader, &range->unit);
  const struct function_range *function = FIND_RANGE(&reader->functions, address);
  Dwarf_Die chain[MAX_INLINE_DEPTH], scope = function ? function->function : range->unit;
  size_t count = 0;
  chain[count++] = scope;
  for (int depth = 0; function && depth < MAX_NESTING && descend(&scope, address); depth++) {
    if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
    if (count == MAX_INLINE_DEPTH) return 0;
    chain[count++] = scope;
  }
  const char *folder = dwarf_tree_text(&range->unit, DW_AT_comp_dir);
  for (size_t i = 0; i < count; i++) {
    lines[i] = (struct source_line){.function = "", .folder = folder ? folder : ""};
    if (function) {
      lines[i].function =
          function_names_find(&reader->names, &reader->full_unit, &chain[count - 1 - i]);
    }
    Dwarf_Line *row = i ? NULL : dwarf_getsrc_die(&range->unit, address);
    int number = 0;
    if (i) {
      locate_call(&range->unit, &chain[count - i], &lines[i]);
    } else if (row && !dwarf_lineno(row, &number)) {
      lines[i].file = dwarf_linesrc(row, NULL, NULL);
      lines[i].line = number;
    }
    if (!lines[i].file) lines[i].file = "";
  }
  return count > 1 || *lines[0].file ? count : 0;
}
