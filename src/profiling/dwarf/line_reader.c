#include "src/profiling/dwarf/line_reader.h"

#include <dwarf.h>
#include <errno.h>

#include "src/profiling/dwarf/chosen_units.h"

enum {
  MAX_NESTING = 128,
  MAX_KEPT_ROWS = 300 * 1000,  // About 15 MB.
  UNIT_LIST_ID = 0,            // A unit's table goes by the offset of its entry, which is never 0.
};

static void keep_if_whole(struct line_reader *reader, uint64_t id, const struct buffer *record) {
  if (cache_entry_may_keep()) cache_entry_add(reader->cache, id, record->data, record->size);
}

static const struct entry_range *find_unit(const struct line_reader *reader, uint64_t address) {
  return entry_ranges_find((const void *)reader->units.data,
                           reader->units.size / sizeof(struct entry_range), address);
}

static void choose_units(struct line_reader *reader, const uint64_t *addresses, size_t count) {
  enum { BYTES_WORTH_A_UNIT = 1024 };  // Copying so many takes less time than setting one up.
  AUTO_VECTOR VECTOR(uint64_t) starts = {0};
  for (size_t i = 0; i < count; i++) {
    const struct entry_range *unit = find_unit(reader, addresses[i]);
    if (unit && !VECTOR_PUSH(&starts, (uint64_t)unit->offset)) return;
  }
  VECTOR_SORT(&starts, vector_compare_words);
  size_t distinct = 0;
  VECTOR_EACH (start, &starts)
    if (!distinct || *start != starts.items[distinct - 1]) starts.items[distinct++] = *start;
  chosen_units_keep_only(reader->file, reader->dwarf, starts.items, distinct,
                         reader->units.size / sizeof(struct entry_range) * BYTES_WORTH_A_UNIT);
}

void line_reader_start(struct line_reader *reader, const uint64_t *addresses, size_t count) {
  reader->names.symbols.file = reader->file;
  reader->has_unit = cache_entry_read(reader->cache, UNIT_LIST_ID, &reader->units);
  if (reader->has_unit) return choose_units(reader, addresses, count);
  errno = 0;
  AUTO_VECTOR entry_ranges ranges = {0};
  Dwarf_Die entry;
  for (Dwarf_CU *unit = NULL;
       !dwarf_get_units(reader->dwarf, unit, &unit, NULL, NULL, &entry, NULL);) {
    reader->has_unit = true;
    size_t first = ranges.count;
    entry_ranges_add(&ranges, entry);
    for (size_t i = first; i < ranges.count; i++) ranges.items[i].offset -= dwarf_cuoffset(&entry);
  }
  if (!SORT_BY_START(&ranges)) return;
  buffer_append(&reader->units, ranges.items, ranges.count * sizeof *ranges.items);
  if (reader->has_unit) keep_if_whole(reader, UNIT_LIST_ID, &reader->units);
}

void line_reader_deinit(struct line_reader *reader) {
  buffer_deinit(&reader->units);
  buffer_deinit(&reader->table.bytes);
  dwarf_end(reader->spare);
  function_names_deinit(&reader->names);
}

static Dwarf_Die unit_for_lines(struct line_reader *reader) {
  if (reader->kept_rows > MAX_KEPT_ROWS) {
    reader->kept_rows = 0;
    dwarf_end(reader->spare);
    reader->spare = dwarf_begin_elf(reader->file->elf, DWARF_C_READ, NULL);
    if (reader->spare && reader->shared) dwarf_setalt(reader->spare, reader->shared);
  }
  Dwarf_Die unit;
  return dwarf_offdie(reader->spare, dwarf_dieoffset(&reader->unit), &unit) ? unit : reader->unit;
}

// A .dwo file has no part in the cache's key, so the table of a unit that has one is not kept.
static void load_table(struct line_reader *reader, bool is_split) {
  struct unit_table *table = &reader->table;
  uint64_t id = dwarf_dieoffset(&reader->unit);
  if (!is_split && cache_entry_read(reader->cache, id, &table->bytes)) {
    if (unit_table_parse(table)) return;
    cache_entry_drop(reader->cache, id);
  }
  Dwarf_Die with_lines = unit_for_lines(reader);
  errno = 0;
  reader->kept_rows += unit_table_write(&table->bytes, &reader->full_unit, &with_lines);
  if (unit_table_parse(table) && !is_split) keep_if_whole(reader, id, &table->bytes);
}

static bool find_function(struct line_reader *reader, const struct entry_range *range,
                          Dwarf_Die *function) {
  return range && dwarf_offdie(dwarf_cu_getdwarf(reader->full_unit.cu), range->offset, function);
}

static bool move_to_unit(struct line_reader *reader, uint64_t start) {
  if (reader->unit.addr && dwarf_dieoffset(&reader->unit) - dwarf_cuoffset(&reader->unit) == start)
    return true;
  Dwarf_Die unit, split = {0}, function;
  Dwarf_Off end;
  size_t header_bytes;
  if (dwarf_nextcu(reader->dwarf, start, &end, &header_bytes, NULL, NULL, NULL) ||
      !dwarf_offdie(reader->dwarf, start + header_bytes, &unit))
    return false;
  uint8_t type = 0;
  dwarf_cu_info(unit.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
  bool is_split = type == DW_UT_skeleton;
  if (is_split && !split.addr) reader->lacks_split_unit = true;
  reader->unit = unit;
  reader->full_unit = is_split && split.addr ? split : unit;
  load_table(reader, is_split);
  for (size_t i = 0; i < reader->table.function_count; i++) {
    const struct entry_range *range = &reader->table.functions[i];
    if (range->lacks_own_symbol && find_function(reader, range, &function))
      symbol_names_add_copy(&reader->names.symbols, &function, range->start);
  }
  return true;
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

static void locate_call(const struct unit_table *table, Dwarf_Die *call, struct source_line *line) {
  Dwarf_Attribute attribute;
  Dwarf_Word number;
  if (!dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &number)) line->line = number;
  if (!dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &number))
    line->file = unit_table_file(table, number);
}

size_t line_reader_find(struct line_reader *reader, uint64_t address,
                        struct source_line lines[MAX_INLINE_DEPTH]) {
  const struct entry_range *unit = find_unit(reader, address);
  if (!unit || !move_to_unit(reader, unit->offset)) return 0;
  const struct unit_table *table = &reader->table;
  Dwarf_Die chain[MAX_INLINE_DEPTH], scope = reader->unit;
  bool has_function = find_function(
      reader, entry_ranges_find(table->functions, table->function_count, address), &scope);
  size_t count = 0;
  chain[count++] = scope;
  for (int depth = 0; has_function && depth < MAX_NESTING && descend(&scope, address); depth++) {
    if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
    if (count == MAX_INLINE_DEPTH) return 0;
    chain[count++] = scope;
  }
  const char *folder = dwarf_tree_text(&reader->unit, DW_AT_comp_dir) ?: "";
  const struct line_row *row = unit_table_find_row(table, address);
  for (size_t i = 0; i < count; i++) {
    lines[i] = (struct source_line){.function = "", .folder = folder, .file = ""};
    if (has_function) {
      lines[i].function =
          function_names_find(&reader->names, &reader->full_unit, &chain[count - 1 - i]);
    }
    if (i) {
      locate_call(table, &chain[count - i], &lines[i]);
    } else if (row) {
      lines[i].file = unit_table_file(table, row->file);
      lines[i].line = row->line;
    }
  }
  return count > 1 || *lines[0].file ? count : 0;
}
