// Go, 1.18 and later. Its frames are native ones, but have no CFI. Instead every binary, stripped
// or not, holds the runtime's own table of functions:
//
//   header (pcHeader)   A magic number, the start of the code, and where the next three are.
//   index (functab)     For each function, where its code and its record start.
//   record (_func)      A function's name, flags and value tables.
//   value table (pcsp)  How many bytes the function has pushed, for each range of its code.
//
// Go 1.20 has another magic number, and one more field before the flags.
//
// A goroutine has a stack of its own. runtime.systemstack parks that and runs on the thread's. The
// capture by BPF copies both, by way of the goroutine's `g` and the thread's `m` (bpf_stacks.h).
#include "src/profiling/runtimes/runtime.h"

#define MAGIC_1_18 0xfffffff0u
#define MAGIC_1_20 0xfffffff1u

enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

struct table {
  struct cursor bytes;
  uint32_t magic;
  uint8_t instruction_bytes;
  uint64_t function_count;
  uint64_t text_start;
  uint64_t names;  // Offsets of its parts.
  uint64_t value_tables;
  uint64_t functions;
};

static struct cursor table_at(const struct table *table, uint64_t offset) {
  return cursor_at(table->bytes.at, table->bytes.left, offset);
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
         table->functions < table->bytes.left && table->function_count < table->bytes.left / 8;
}

static bool recognize(const struct runtime_file *file, struct runtime_layout *layout UNUSED) {
  return file->find_section(file, ".go.buildinfo").size;
}

static bool find_table(const struct runtime_file *file, struct table *table) {
  // An external linker may merge it into the last of these.
  static const char *const sections[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
  for (size_t i = 0; i < COUNT_OF(sections); i++) {
    struct file_section section = file->find_section(file, sections[i]);
    const void *bytes = section.size ? file->read(file, section.address, section.size) : NULL;
    for (table->bytes = cursor_over(bytes, bytes ? section.size : 0); table->bytes.left >= 8;
         cursor_take(&table->bytes, 8)) {
      if (read_header(table)) return true;
    }
  }
  return false;
}

// A table may leave the start of the code to the running program. It is then known only if the
// functions fill the text section.
static bool find_text_start(const struct runtime_file *file, struct table *table) {
  if (table->text_start) return true;
  struct file_section text = file->find_section(file, ".text");
  struct cursor last = table_at(table, table->functions + 8 * table->function_count);
  table->text_start = text.address;
  return text.size && text.size - cursor_u32(&last) < 32;
}

// A value table is a series of pairs: a change of the value, and the code for which it holds.
static void collect_rows(const struct table *table, uint32_t offset, struct frame_size function,
                         struct function_sink *sink) {
  struct cursor values = table_at(table, table->value_tables + offset);
  uint32_t pushed = UINT32_MAX;
  for (uint64_t at = 0; at < function.size;) {
    uint32_t change = (uint32_t)cursor_varint(&values);
    if (!change && at) return;
    pushed += (change >> 1) ^ -(change & 1);
    uint32_t size = (uint32_t)cursor_varint(&values) * table->instruction_bytes;
    struct frame_size row = {function.start + at, size, pushed, function.kind};
    if (!size || row.pushed_bytes != pushed || !sink->add_frame_size(sink, row)) return;
    at += size;
  }
}

// A goroutine is parked as if it were in the second function, called where the true call of the
// first is.
static enum frame_size_kind kind_of(const char *name, bool is_root) {
  if (is_root) return strcmp(name, "runtime.systemstack") ? FRAME_SIZE_ROOT : FRAME_SIZE_SWITCHING;
  return strcmp(name, "runtime.systemstack_switch") ? FRAME_SIZE_PLAIN : FRAME_SIZE_PARKED;
}

static void read_functions(const struct runtime_file *file, struct function_sink *sink) {
  struct table table = {0};
  if (!recognize(file, NULL) || !find_table(file, &table) || !find_text_start(file, &table)) return;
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
    bool is_root = flags & (FLAG_TOP_FRAME | FLAG_WRITES_SP);
    struct frame_size function = {table.text_start + start, end - start,
                                  .kind = kind_of(name, is_root)};
    start = end;
    if (!frame_sizes) continue;  // C code that Go's linker placed here.
    sink->add_function(sink, function.start, function.size, name);
    if (is_root) {
      sink->add_frame_size(sink, function);
    } else {
      collect_rows(&table, frame_sizes, function, sink);
    }
  }
}

const struct runtime go_runtime = {
    .language = "Go",
    .names = &go_names,
    .recognize = recognize,
    .read_functions = read_functions,
    .allocator = {"runtime.mallocgc", "Go's", "use its runtime/pprof package for those"},
};
