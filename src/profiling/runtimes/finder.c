#include "src/profiling/runtimes/finder.h"

#include "src/profiling/elf/elf_symbols.h"

struct shown_file {
  struct runtime_file file;
  const struct elf_file *binary;
  const struct elf_file *debug;
  const struct symbol_collector *collector;
};

static uint64_t find_symbol(const struct runtime_file *file, const char *name) {
  const struct shown_file *shown = (const struct shown_file *)file;
  return elf_symbols_find(shown->binary, name) ?: elf_symbols_find(shown->debug, name);
}

static bool has_function(const struct runtime_file *file, const char *name) {
  const struct symbol_collector *collector = ((const struct shown_file *)file)->collector;
  if (!collector) return find_symbol(file, name);
  return collector->names.size &&
         memmem(collector->names.data, collector->names.size, name, strlen(name) + 1);
}

static struct file_section find_section(const struct runtime_file *file, const char *name) {
  GElf_Shdr header;
  const struct elf_file *binary = ((const struct shown_file *)file)->binary;
  return elf_file_find_section(binary, name, &header) || elf_file_find_zeros(binary, name, &header)
             ? (struct file_section){header.sh_addr, header.sh_size}
             : (struct file_section){0};
}

static const void *read_loaded(const struct runtime_file *file, uint64_t address, size_t bytes) {
  struct elf_bytes found =
      elf_file_loaded(((const struct shown_file *)file)->binary, address, bytes);
  return found.size == bytes ? found.data : NULL;
}

static const struct runtime_file file_operations = {has_function, find_symbol, find_section,
                                                    read_loaded};
static const struct elf_file no_file;

struct table_reading {
  struct function_sink sink;
  struct symbol_collector *collector;
  frame_size_list *sizes;
};

static void add_function(struct function_sink *sink, uint64_t start, uint32_t size,
                         const char *name) {
  struct symbol_collector *collector = ((struct table_reading *)sink)->collector;
  size_t length = strlen(name);
  char *copy = arena_take(&collector->made_names, length + 1);
  if (!copy) return;
  memcpy(copy, name, length + 1);
  symbol_collector_add(collector,
                       (struct symbol_candidate){start, size, 0, copy, length, SYMBOL_GLOBAL});
}

static bool add_frame_size(struct function_sink *sink, struct frame_size row) {
  enum { MAX_ROWS = 16 * 1000 * 1000 };
  frame_size_list *sizes = ((struct table_reading *)sink)->sizes;
  return sizes->count < MAX_ROWS && VECTOR_PUSH(sizes, row);
}

void runtime_finder_read_functions(const struct elf_file *binary,
                                   struct symbol_collector *collector, frame_size_list *sizes) {
  struct shown_file shown = {file_operations, binary, .debug = &no_file};
  struct table_reading reading = {{add_function, add_frame_size}, collector, sizes};
  RUNTIMES_EACH (runtime)
    if (runtime->read_functions) runtime->read_functions(&shown.file, &reading.sink);
}

void runtime_finder_read_lines(const struct elf_file *binary, struct line_sink *sink) {
  struct shown_file shown = {file_operations, binary, .debug = &no_file};
  RUNTIMES_EACH (runtime)
    if (runtime->read_lines && !binary->is_run_only) runtime->read_lines(&shown.file, sink);
}

struct runtime_layout runtime_finder_recognize(const struct elf_file *binary,
                                               const struct elf_file *debug,
                                               const struct symbol_collector *collector) {
  struct shown_file shown = {file_operations, binary, debug, collector};
  bool may_hold_one = !binary->is_run_only && binary->header.e_ident[EI_CLASS] == ELFCLASS64;
  for (uint32_t id = 0; may_hold_one && id < RUNTIME_ID_LIMIT; id++) {
    struct runtime_layout layout = {.runtime = id};
    if (runtimes[id]->recognize && runtimes[id]->recognize(&shown.file, &layout)) return layout;
  }
  return (struct runtime_layout){0};
}
