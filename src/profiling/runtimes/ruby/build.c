#include "src/profiling/runtimes/ruby/build.h"

#include <stdio.h>

#include "src/base/cursor.h"
#include "src/base/macros.h"

// A row holds from its update of its version on.
static const struct known_layout {
  __u16 major, minor, update;
  struct ruby_layout layout;
} known_layouts[] = {
#include "src/profiling/runtimes/ruby/known_layouts.inc"
};

struct section {
  uint64_t address;
  struct cursor bytes;
};

static struct section read_section(const struct runtime_file *file, const char *name) {
  struct file_section section = file->find_section(file, name);
  const void *bytes = section.size ? file->read(file, section.address, section.size) : NULL;
  return (struct section){section.address, cursor_over(bytes, bytes ? section.size : 0)};
}

// The table starts with the count of the symbols that every Ruby has, and then has zeros.
static uint64_t find_symbols(const struct runtime_file *file, const struct ruby_layout *layout) {
  struct section data = read_section(file, ".data");
  const uint64_t start[] = {layout->symbols_at_start, 0, 0};
  for (size_t at = -data.address % 8; data.bytes.at && at + sizeof start <= data.bytes.left;
       at += 8)
    if (!memcmp(data.bytes.at + at, start, sizeof start)) return data.address + at;
  return 0;
}

// The loop has a table with a label for each instruction. No other has so many addresses of code so
// near to each other. Returns the first, which is that of the instruction that does nothing.
static uint64_t find_label(struct section table, const struct script_build *build) {
  enum { LEAST_LABELS = 180, MOST_BYTES_APART = 64 * 1024, MOST_COLD_LABELS = 8 };
  uint64_t first = 0;
  size_t near = 0, far = 0;
  while (table.bytes.left >= 8 && near < LEAST_LABELS) {
    uint64_t address = cursor_u64(&table.bytes);
    bool is_code = address >= build->code_start && address < build->code_end;
    bool is_near = first && MAX(address, first) - MIN(address, first) < MOST_BYTES_APART;
    if (is_code && is_near)
      near++;
    else if (!is_code || !first || near < MOST_COLD_LABELS || ++far > MOST_COLD_LABELS)
      first = is_code ? address : 0, near = far = 0;
  }
  return near >= LEAST_LABELS ? first : 0;
}

// By the table of .eh_frame_hdr, which has each function's start and its entry, as distances from
// itself.
static uint64_t find_function_start(const struct runtime_file *file, uint64_t address) {
  enum { HEADER_BYTES = 12 };
  struct section index = read_section(file, ".eh_frame_hdr");
  uint64_t start = 0;
  cursor_take(&index.bytes, HEADER_BYTES);
  while (index.bytes.left >= 8 && !index.bytes.failed) {
    uint64_t next = index.address + (int32_t)cursor_u64(&index.bytes);
    if (next > address) break;
    start = next;
  }
  return start;
}

// The target of the call that starts at these bytes, or zero.
static uint64_t target_of_call(const uint8_t *code, uint64_t address) {
  int32_t word;
#ifdef __x86_64__
  memcpy(&word, code + 1, sizeof word);
  return *code == 0xe8 ? address + 5 + word : 0;
#else
  memcpy(&word, code, sizeof word);
  return address % 4 == 0 && (uint32_t)word >> 26 == 0x25
             ? address + ((int32_t)((uint32_t)word << 6) >> 4)
             : 0;
#endif
}

// A call of the loop is vm_exec, at times vm_exec_loop, and vm_exec_core, which has the labels.
// YJIT's code may take the place of the last. From 3.3, a stripped file names none of them.
static void find_loops(const struct runtime_file *file, struct ruby_build *build) {
  size_t count = 0;
  uint64_t label = file->find_symbol(file, "vm_exec_core") ?: find_label(read_section(file, ".data.rel.ro"), &build->script) ?: find_label(read_section(file, ".rodata"), &build->script);
  uint64_t core = label ? find_function_start(file, label) : 0,
           outer = file->find_symbol(file, "rb_vm_exec");
  if (core) build->loops[count++] = core;
  if (outer) build->loops[count++] = outer;
  struct section text = read_section(file, ".text");
  for (size_t at = 0; core && at + 5 <= text.bytes.left && count < RUBY_MAX_LOOPS; at++)
    if (target_of_call(text.bytes.at + at, text.address + at) == core)
      build->loops[count++] = text.address + at;
}

static const struct known_layout *find_known(const struct runtime_file *file,
                                             struct script_build *build) {
  enum { VERSION_BYTES = 7 };
  const char *bytes = file->read(file, file->find_symbol(file, "ruby_version"), VERSION_BYTES);
  char version[VERSION_BYTES + 1] = "";
  if (bytes) memcpy(version, bytes, VERSION_BYTES);
  __u16 update = script_build_set_version(build, version);
  for (const struct known_layout *known = known_layouts + COUNT_OF(known_layouts);
       known-- > known_layouts;)
    if (known->major == build->major && known->minor == build->minor && known->update <= update)
      return known;
  return NULL;
}

bool ruby_build_recognize(const struct runtime_file *file, struct runtime_layout *layout) {
  if (!file->has_function(file, "ruby_run_node") || !file->find_symbol(file, "ruby_version"))
    return false;
  struct ruby_build build;
  memset(&build, 0, sizeof build);  // Layouts are compared as bytes.
  const struct known_layout *known = find_known(file, &build.script);
  struct file_section text = file->find_section(file, ".text");
  build.near_vm =
      file->find_symbol(file, "ruby_current_vm_ptr") ?: file->find_symbol(file, "rb_cThread");
  if (known && build.near_vm) {
    build.script.is_known = true;
    build.script.code_start = text.address;
    build.script.code_end = text.address + text.size;
    build.layout = known->layout;
    build.symbols =
        file->find_symbol(file, "ruby_global_symbols") ?: find_symbols(file, &build.layout);
    find_loops(file, &build);
  }
  memcpy(layout->words, &build, sizeof build);
  return true;
}

const char *ruby_build_known_versions(char *text, size_t size) {
  const struct known_layout *last = &known_layouts[COUNT_OF(known_layouts) - 1];
  snprintf(text, size, "%u.%u to %u.%u", known_layouts->major, known_layouts->minor, last->major,
           last->minor);
  return text;
}
