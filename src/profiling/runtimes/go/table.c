#include "src/profiling/runtimes/go/table.h"

#define MAGIC_1_18 0xfffffff0u
#define MAGIC_1_20 0xfffffff1u

// Places in the module, in words.
enum { MODULE_NAMES = 1, MODULE_TEXT = 22, MODULE_DATA_1_18 = 38, MODULE_DATA_1_20 = 40 };
enum { RELOCATION_BYTES = 24 };

static struct cursor table_at(const struct go_table *table, uint64_t offset) {
  struct cursor rest = table->bytes;
  rest.failed = !rest.at;
  cursor_take(&rest, offset);
  return rest;
}

static struct cursor file_at(const struct runtime_file *file, uint64_t address, uint64_t size) {
  const void *bytes = size ? file->read(file, address, size) : NULL;
  return cursor_over(bytes, bytes ? size : 0);
}

static struct cursor read_section(const struct runtime_file *file, const char *name,
                                  uint64_t *address) {
  struct file_section section = file->find_section(file, name);
  *address = section.address;
  return file_at(file, section.address, section.size);
}

static bool read_header(struct go_table *table) {
  struct cursor header = table_at(table, 0);
  uint32_t magic = cursor_u32(&header);
  if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || cursor_u16(&header)) return false;
  table->has_start_lines = magic == MAGIC_1_20;
  table->instruction_bytes = cursor_u8(&header);
  uint8_t pointer_bytes = cursor_u8(&header);
  table->function_count = cursor_u64(&header);
  cursor_u64(&header);
  table->text_start = cursor_u64(&header);  // Zero from Go 1.26 on.
  table->names = cursor_u64(&header);
  table->units = cursor_u64(&header);
  table->files = cursor_u64(&header);
  table->value_tables = cursor_u64(&header);
  table->functions = cursor_u64(&header);
  return !header.failed && pointer_bytes == 8 && table->instruction_bytes &&
         table->functions < table->bytes.left && table->function_count < table->bytes.left / 8;
}

// Returns the header's address, or zero.
static uint64_t find_header(struct go_table *table) {
  // An external linker may merge it into the last of these.
  static const char *const sections[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
  for (size_t i = 0; i < COUNT_OF(sections); i++) {
    uint64_t address;
    for (table->bytes = read_section(table->file, sections[i], &address); table->bytes.left >= 8;
         cursor_take(&table->bytes, 8), address += 8) {
      if (read_header(table)) return address;
    }
  }
  return 0;
}

// In a position-independent file, lld and mold leave a pointer zero, and only its relocation has
// its value. This finds the relocation that has the one field, and returns its other.
enum relocation_field { RELOCATION_PLACE, RELOCATION_VALUE = 2 };

static uint64_t find_relocation(struct cursor *relocations, enum relocation_field field,
                                uint64_t wanted) {
  uint64_t words[RELOCATION_BYTES / 8];
  while (cursor_read(relocations, words, sizeof words))
    if (words[field] == wanted) return words[RELOCATION_VALUE - field];
  return 0;
}

static uint64_t read_pointer(const struct runtime_file *file, struct cursor relocations,
                             uint64_t module, uint64_t word) {
  struct cursor bytes = file_at(file, module + 8 * word, 8);
  return cursor_u64(&bytes) ?: find_relocation(&relocations, RELOCATION_PLACE, module + 8 * word);
}

// Returns the module's address, or zero.
static uint64_t find_module(const struct go_table *table, uint64_t header,
                            struct cursor relocations) {
  static const char *const sections[] = {".go.module", ".noptrdata"};
  for (size_t i = 0; i < COUNT_OF(sections); i++) {
    uint64_t address;
    struct cursor words = read_section(table->file, sections[i], &address);
    for (uint64_t before = 0, word; cursor_read(&words, &word, 8); before = word, address += 8)
      if (before == header && word == header + table->names) return address - 8 * MODULE_NAMES;
  }
  struct cursor rest = relocations;
  uint64_t module = find_relocation(&rest, RELOCATION_VALUE, header);
  return read_pointer(table->file, relocations, module, MODULE_NAMES) == header + table->names
             ? module
             : 0;
}

bool go_table_open(struct go_table *table, const struct runtime_file *file) {
  *table = (struct go_table){.file = file};
  uint64_t header = find_header(table), address;
  if (!header) return false;
  struct cursor relocations = read_section(file, ".rela.dyn", &address);
  uint64_t module = find_module(table, header, relocations);
  if (module) {
    table->text_start = read_pointer(file, relocations, module, MODULE_TEXT);
    table->function_data = read_pointer(
        file, relocations, module, table->has_start_lines ? MODULE_DATA_1_20 : MODULE_DATA_1_18);
  }
  return table->text_start;
}

// An item of one of the two arrays that end a record, or else `missing`.
static uint32_t take_item(struct cursor *record, uint64_t count, uint64_t index, uint32_t missing) {
  const uint8_t *items = cursor_take_array(record, count, sizeof missing);
  if (items && index < count) memcpy(&missing, items + index * sizeof missing, sizeof missing);
  return missing;
}

bool go_table_function(const struct go_table *table, uint64_t number,
                       struct go_function *function) {
  enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2, INLINED_CALLS = 2, INLINED_LIST = 3 };
  struct cursor index = table_at(table, table->functions + 8 * number);
  uint32_t start = cursor_u32(&index);
  struct cursor record = table_at(table, table->functions + cursor_u32(&index) + 4);
  uint32_t end = cursor_u32(&index);
  struct cursor name = table_at(table, table->names + cursor_u32(&record));
  *function =
      (struct go_function){table->text_start + start, end - start, .name = cursor_string(&name)};
  cursor_take(&record, 8);
  function->frame_sizes = cursor_u32(&record);
  function->files = cursor_u32(&record);
  function->lines = cursor_u32(&record);
  uint32_t table_count = cursor_u32(&record);
  function->unit = cursor_u32(&record);
  if (table->has_start_lines) function->start_line = cursor_u32(&record);
  cursor_u8(&record);
  uint8_t flags = cursor_u8(&record);
  function->is_top = flags & FLAG_TOP_FRAME;
  function->writes_sp = flags & FLAG_WRITES_SP;
  cursor_u8(&record);
  uint8_t data_count = cursor_u8(&record);
  function->inlined_calls = take_item(&record, table_count, INLINED_CALLS, 0);
  function->inlined_list = take_item(&record, data_count, INLINED_LIST, UINT32_MAX);
  return !index.failed && !record.failed && end >= start;
}

struct go_values go_table_values(const struct go_table *table, uint32_t offset) {
  return (struct go_values){table_at(table, offset ? table->value_tables + offset : UINT64_MAX),
                            table->instruction_bytes, .value = -1};
}

// A value table is a series of pairs: a change of the value, and the code for which it holds.
bool go_values_next(struct go_values *values) {
  uint32_t change = (uint32_t)cursor_varint(&values->rest);
  if (!change && values->size) return false;
  values->value = (int32_t)((uint32_t)values->value + ((change >> 1) ^ -(change & 1)));
  values->offset += values->size;
  values->size = (uint64_t)(uint32_t)cursor_varint(&values->rest) * values->instruction_bytes;
  return values->size;
}

// Negative if the table has none for that offset in its function.
static int32_t value_at(const struct go_table *table, uint32_t values_offset, uint64_t offset) {
  for (struct go_values values = go_table_values(table, values_offset); go_values_next(&values);)
    if (offset - values.offset < values.size) return values.value;
  return -1;
}

static struct source_line line_at(const struct go_table *table, const struct go_function *function,
                                  uint64_t offset) {
  int32_t file = value_at(table, function->files, offset);
  int32_t line = value_at(table, function->lines, offset);
  struct cursor unit = table_at(table, table->units + 4 * ((uint64_t)function->unit + file));
  struct cursor name = table_at(table, table->files + cursor_u32(&unit));
  bool is_known = file >= 0 && line > 0 && !unit.failed;
  return (struct source_line){function->name, "", is_known ? cursor_string(&name) : "",
                              is_known ? line : 0, function->start_line};
}

// Names the line after an inlined call, and moves the offset to an instruction that has the line of
// that call. False if the entry cannot be right.
static bool follow_inlined_call(const struct go_table *table, const struct go_function *function,
                                uint32_t call, struct source_line *line, uint64_t *offset) {
  uint64_t entry_bytes = table->has_start_lines ? 16 : 20;
  struct cursor entry = file_at(
      table->file, table->function_data + function->inlined_list + call * entry_bytes, entry_bytes);
  cursor_take(&entry, entry_bytes - (table->has_start_lines ? 12 : 8));
  uint32_t name_offset = cursor_u32(&entry);
  *offset = cursor_u32(&entry);
  line->start_line = table->has_start_lines ? cursor_u32(&entry) : 0;
  struct cursor name = table_at(table, table->names + name_offset - 1);
  bool starts_name = !cursor_u8(&name);
  line->function = cursor_string(&name);
  return table->function_data && !entry.failed && starts_name && *line->function &&
         *offset < function->size;
}

static uint64_t start_of(const struct go_table *table, uint64_t number) {
  struct cursor index = table_at(table, table->functions + 8 * number);
  return table->text_start + cursor_u32(&index);
}

size_t go_table_find_lines(const struct go_table *table, uint64_t address,
                           struct source_line lines[MAX_INLINE_DEPTH]) {
  size_t after = FIRST_INDEX_WHERE(i, table->function_count, start_of(table, i) > address);
  struct go_function function;
  if (!after || !go_table_function(table, after - 1, &function)) return 0;
  uint64_t offset = address - function.start;
  for (size_t count = 0; count < MAX_INLINE_DEPTH && offset < function.size; count++) {
    lines[count] = line_at(table, &function, offset);
    int32_t call = value_at(table, function.inlined_calls, offset);
    if (call < 0) return count || *lines[0].file ? count + 1 : 0;
    if (!follow_inlined_call(table, &function, call, &lines[count], &offset)) break;
  }
  return 0;
}
