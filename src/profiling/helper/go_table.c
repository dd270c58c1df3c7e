#include "src/profiling/helper/go_table.h"

#include "src/base/cursor.h"

#define MAGIC_1_18 0xfffffff0u
#define MAGIC_1_20 0xfffffff1u

enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2, MAX_ROWS = 16 * 1000 * 1000 };

struct table {
  struct elf_bytes bytes;
  uint32_t magic;
  uint8_t instruction_bytes;
  uint64_t function_count;
  uint64_t text_start;
  uint64_t names;  // Offsets of its parts.
  uint64_t value_tables;
  uint64_t functions;
};

static struct cursor table_at(const struct table *table, uint64_t offset) {
  return cursor_at(table->bytes.data, table->bytes.size, offset);
}

static bool read_header(struct table *table) {
  struct cursor header = table_at(table, 0);
  table->magic = cursor_u32(&header);
  if ((table->magic != MAGIC_1_18 && table->magic != MAGIC_1_20) || cursor_u16(&header)) {
    return false;
  }
  table->instruction_bytes = cursor_u8(&header);
  uint8_t pointer_bytes = cursor_u8(&header);
  table->function_count = cursor_u64(&header);
  cursor_u64(&header);
  table->text_start = cursor_u64(&header);
  table->names = cursor_u64(&header);
  cursor_take(&header, 16);
  table->value_tables = cursor_u64(&header);
  table->functions = cursor_u64(&header);
  return !header.failed && pointer_bytes == 8 && table->instruction_bytes &&
         table->functions < table->bytes.size && table->function_count < table->bytes.size / 8;
}

static bool find_table(const struct elf_file *file, struct table *table) {
  GElf_Shdr header;
  if (!elf_file_find_section(file, ".go.buildinfo", &header)) return false;
  // An external linker may merge it into the last of these.
  static const char *const sections[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
  for (size_t i = 0; i < COUNT_OF(sections); i++) {
    for (table->bytes = elf_file_section(file, sections[i]); table->bytes.size >= 8;
         table->bytes.data += 8, table->bytes.size -= 8) {
      if (read_header(table)) return true;
    }
  }
  return false;
}

// A table may leave the start of the code to the running program. It is then known only if the
// functions fill the text section.
static bool find_text_start(const struct elf_file *file, struct table *table) {
  if (table->text_start) return true;
  GElf_Shdr text;
  struct cursor last = table_at(table, table->functions + 8 * table->function_count);
  if (!elf_file_find_section(file, ".text", &text)) return false;
  table->text_start = text.sh_addr;
  return text.sh_size - cursor_u32(&last) < 32;
}

// A value table is a series of pairs: a change of the value, and the code for which it holds.
static void collect_rows(const struct table *table, uint32_t offset, struct go_row function,
                         go_rows *rows) {
  struct cursor values = table_at(table, table->value_tables + offset);
  uint32_t pushed = UINT32_MAX;
  for (uint64_t at = 0; at < function.size && rows->count < MAX_ROWS;) {
    uint32_t change = (uint32_t)cursor_varint(&values);
    if (!change && at) return;
    pushed += (change >> 1) ^ -(change & 1);
    uint32_t size = (uint32_t)cursor_varint(&values) * table->instruction_bytes;
    if (!size || !VECTOR_PUSH(rows, (struct go_row){function.start + at, size, pushed, false}))
      return;
    at += size;
  }
}

void go_table_collect(const struct elf_file *file, struct symbol_collector *collector,
                      go_rows *rows) {
  struct table table = {0};
  if (!find_table(file, &table) || !find_text_start(file, &table)) return;
  struct cursor index = table_at(&table, table.functions);
  uint32_t start = cursor_u32(&index);
  for (uint64_t i = 0; i < table.function_count; i++) {
    struct cursor record = table_at(&table, table.functions + cursor_u32(&index) + 4);
    uint32_t end = cursor_u32(&index);
    struct cursor names = table_at(&table, table.names + cursor_u32(&record));
    cursor_take(&record, 8);
    uint32_t frame_sizes = cursor_u32(&record);
    cursor_take(&record, table.magic == MAGIC_1_18 ? 17 : 21);
    uint8_t flags = cursor_u8(&record);
    const char *name = cursor_string(&names);
    if (index.failed || record.failed || end < start) return;
    struct go_row function = {table.text_start + start, end - start, .is_root = true};
    start = end;
    if (!frame_sizes) continue;  // C code that Go's linker placed here.
    symbol_collector_add(collector, (struct symbol_candidate){function.start, function.size, 0,
                                                              name, strlen(name), SYMBOL_GLOBAL});
    if (flags & (FLAG_TOP_FRAME | FLAG_WRITES_SP)) {
      (void)VECTOR_PUSH(rows, function);
    } else {
      collect_rows(&table, frame_sizes, function, rows);
    }
  }
}
