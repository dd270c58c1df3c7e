#include "src/profiling/dwarf/line_reader.h"

#include <dwarf.h>

enum { MAX_NESTING = 128 };

// A linker moves the ranges of code that it discarded to an address near zero or the top.
static void add_ranges(entry_ranges *ranges, Dwarf_Die entry) {
  struct entry_range range = {.entry = entry};
  Dwarf_Addr base;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&entry, at, &base, &range.start, &range.end)) > 0;)
    if (range.start > 1 && range.start < range.end) (void)VECTOR_PUSH(ranges, range);
}

static int compare_address(const void *address, const void *item) {
  const struct entry_range *range = item;
  return *(const uint64_t *)address < range->start ? -1 : *(const uint64_t *)address >= range->end;
}

static Dwarf_Die *find_entry(const entry_ranges *ranges, uint64_t address) {
  struct entry_range *range = ranges->count ? bsearch(&address, ranges->items, ranges->count,
                                                      sizeof *range, compare_address)
                                            : NULL;
  return range ? &range->entry : NULL;
}

void line_reader_init(struct line_reader *reader, const struct elf_file *file, Dwarf *dwarf) {
  *reader = (struct line_reader){.names.symbols.file = file};
  Dwarf_Die entry;
  for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &entry, NULL);) {
    reader->has_unit = true;
    add_ranges(&reader->units, entry);
  }
  if (!SORT_BY_START(&reader->units)) reader->units.count = 0;
}

void line_reader_deinit(struct line_reader *reader) {
  VECTOR_FREE(&reader->units);
  VECTOR_FREE(&reader->functions);
  function_names_deinit(&reader->names);
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
static void index_functions(struct line_reader *reader, Dwarf_Die *parent, int depth) {
  if (depth > MAX_NESTING) return;
  DWARF_EACH_CHILD (child, parent) {
    int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) add_ranges(&reader->functions, child);
    if (tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_lexical_block ||
        dwarf_tree_is_class(tag) ||
        (tag == DW_TAG_subprogram && !dwarf_hasattr(&child, DW_AT_declaration)))
      index_functions(reader, &child, depth + 1);
  }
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
  if (!SORT_BY_START(&reader->functions)) reader->functions.count = 0;
  VECTOR_EACH (range, &reader->functions)
    symbol_names_add_copy(&reader->names.symbols, &range->entry, range->start);
}

// Moves from a scope to the one inside it that holds the address.
static bool descend(Dwarf_Die *scope, uint64_t address) {
  DWARF_EACH_CHILD (child, scope) {
    int tag = dwarf_tag(&child);
    if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
        dwarf_haspc(&child, address) > 0) {
      *scope = child;
      return true;
    }
  }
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
  Dwarf_Die *unit = find_entry(&reader->units, address);
  if (!unit) return 0;
  index_unit(reader, unit);
  const Dwarf_Die *function = find_entry(&reader->functions, address);
  Dwarf_Die chain[MAX_INLINE_DEPTH], scope = function ? *function : *unit;
  size_t count = 0;
  chain[count++] = scope;
  for (int depth = 0; function && depth < MAX_NESTING && descend(&scope, address); depth++) {
    if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
    if (count == MAX_INLINE_DEPTH) return 0;
    chain[count++] = scope;
  }
  const char *folder = dwarf_tree_text(unit, DW_AT_comp_dir);
  for (size_t i = 0; i < count; i++) {
    lines[i] = (struct source_line){.function = "", .folder = folder ? folder : ""};
    if (function) {
      lines[i].function =
          function_names_find(&reader->names, &reader->full_unit, &chain[count - 1 - i]);
    }
    Dwarf_Line *row = i ? NULL : dwarf_getsrc_die(unit, address);
    int number = 0;
    if (i) {
      locate_call(unit, &chain[count - i], &lines[i]);
    } else if (row && !dwarf_lineno(row, &number)) {
      lines[i].file = dwarf_linesrc(row, NULL, NULL);
      lines[i].line = number;
    }
    if (!lines[i].file) lines[i].file = "";
  }
  return count > 1 || *lines[0].file ? count : 0;
}
