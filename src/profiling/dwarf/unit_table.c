#include "src/profiling/dwarf/unit_table.h"

#include "src/base/cursor.h"
#include "src/profiling/dwarf/dwarf_tree.h"
#include "src/profiling/symbols/symbol_table.h"

enum { MAX_NESTING = 128 };
#define NO_FILE UINT32_MAX

// The arrays follow in this order, and then the names.
struct table_header {
  uint64_t function_count;
  uint64_t row_count;
  uint64_t file_count;
};

// A linker moves the ranges of code that it discarded to an address near zero or the top.
void entry_ranges_add(entry_ranges *ranges, Dwarf_Die entry) {
  struct entry_range range = {.offset = dwarf_dieoffset(&entry)};
  Dwarf_Addr base;
  for (ptrdiff_t at = 0; (at = dwarf_ranges(&entry, at, &base, &range.start, &range.end)) > 0;)
    if (range.start > 1 && range.start < range.end) (void)VECTOR_PUSH(ranges, range);
}

static int compare_address(const void *address, const void *item) {
  const struct entry_range *range = item;
  return *(const uint64_t *)address < range->start ? -1 : *(const uint64_t *)address >= range->end;
}

const struct entry_range *entry_ranges_find(const struct entry_range *ranges, size_t count,
                                            uint64_t address) {
  return count ? bsearch(&address, ranges, count, sizeof *ranges, compare_address) : NULL;
}

static void add_function(entry_ranges *functions, Dwarf_Die function) {
  size_t first = functions->count;
  entry_ranges_add(functions, function);
  if (first == functions->count) return;
  Dwarf_Die declaration = dwarf_tree_declaration(function);
  bool lacks_own_symbol = !dwarf_hasattr(&declaration, DW_AT_linkage_name);
  for (size_t i = first; i < functions->count; i++)
    functions->items[i].lacks_own_symbol = lacks_own_symbol;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
static void list_functions(entry_ranges *functions, Dwarf_Die *parent, int depth) {
  if (depth > MAX_NESTING) return;
  DWARF_EACH_CHILD (child, parent) {
    int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) add_function(functions, child);
    if (tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_lexical_block ||
        dwarf_tree_is_class(tag) ||
        (tag == DW_TAG_subprogram && !dwarf_hasattr(&child, DW_AT_declaration)))
      list_functions(functions, &child, depth + 1);
  }
}

static size_t write_functions(struct buffer *bytes, Dwarf_Die *unit) {
  AUTO_VECTOR entry_ranges functions = {0};
  list_functions(&functions, unit, 0);
  if (!SORT_BY_START(&functions)) functions.count = 0;
  buffer_append(bytes, functions.items, functions.count * sizeof *functions.items);
  return functions.count;
}

static struct line_row row_of(Dwarf_Line *line) {
  struct line_row row = {.file = NO_FILE};
  bool is_end = true;
  int number;
  Dwarf_Files *files;
  size_t file;
  dwarf_lineaddr(line, &row.start);
  dwarf_lineendsequence(line, &is_end);
  if (is_end || dwarf_lineno(line, &number)) return row;
  row.line = number;
  if (!dwarf_line_file(line, &files, &file)) row.file = file;
  return row;
}

// libdw has sorted the rows. Of those at one address the last holds, and most repeat their line.
static size_t write_rows(struct buffer *bytes, Dwarf_Lines *lines, size_t count) {
  struct line_row written = {.file = NO_FILE};
  size_t written_count = 0;
  for (size_t i = 0; i < count; i++) {
    struct line_row row = row_of(dwarf_onesrcline(lines, i));
    Dwarf_Addr next;
    if (i + 1 < count && !dwarf_lineaddr(dwarf_onesrcline(lines, i + 1), &next) &&
        next == row.start) {
      continue;
    }
    if (row.line == written.line && row.file == written.file) continue;
    written = row;
    written_count += buffer_append(bytes, &row, sizeof row);
  }
  return written_count;
}

static size_t write_files(struct buffer *bytes, Dwarf_Die *unit) {
  Dwarf_Files *files;
  size_t count;
  if (dwarf_getsrcfiles(unit, &files, &count)) return 0;
  AUTO_BUFFER struct buffer names = {0};
  for (size_t i = 0; i < count; i++) {
    buffer_append(bytes, &(uint32_t){names.size}, sizeof(uint32_t));
    buffer_append_string(&names, dwarf_filesrc(files, i, NULL, NULL) ?: "");
  }
  buffer_append(bytes, names.data, names.size);
  bytes->failed |= names.failed;
  return count;
}

size_t unit_table_write(struct buffer *bytes, Dwarf_Die *unit_with_functions,
                        Dwarf_Die *unit_with_lines) {
  struct table_header header = {0};
  Dwarf_Lines *lines = NULL;
  size_t line_count;
  if (dwarf_getsrclines(unit_with_lines, &lines, &line_count)) line_count = 0;
  buffer_clear(bytes);
  buffer_append(bytes, &header, sizeof header);
  header.function_count = write_functions(bytes, unit_with_functions);
  header.row_count = write_rows(bytes, lines, line_count);
  header.file_count = write_files(bytes, unit_with_lines);
  if (bytes->failed) {
    bytes->size = 0;
  } else {
    memcpy(bytes->data, &header, sizeof header);
  }
  return line_count;
}

bool unit_table_parse(struct unit_table *table) {
  struct cursor in = cursor_over(table->bytes.data, table->bytes.size);
  struct table_header header;
  cursor_read(&in, &header, sizeof header);
  table->functions = cursor_take_array(&in, header.function_count, sizeof *table->functions);
  table->rows = cursor_take_array(&in, header.row_count, sizeof *table->rows);
  table->files = cursor_take_array(&in, header.file_count, sizeof *table->files);
  table->function_count = header.function_count;
  table->row_count = header.row_count;
  table->file_count = header.file_count;
  table->names = (const char *)in.at;
  table->names_bytes = in.left;
  if (!in.failed && (!in.left || !table->names[in.left - 1])) return true;
  *table = (struct unit_table){.bytes = table->bytes};
  return false;
}

const struct line_row *unit_table_find_row(const struct unit_table *table, uint64_t address) {
  size_t after = FIRST_INDEX_WHERE(i, table->row_count, table->rows[i].start > address);
  return after ? &table->rows[after - 1] : NULL;
}

const char *unit_table_file(const struct unit_table *table, uint64_t number) {
  bool is_known = number < table->file_count && table->files[number] < table->names_bytes;
  return is_known ? table->names + table->files[number] : "";
}
