// The search for V8's builtins in a stripped file. The input has a part for each section.
#include "src/profiling/runtimes/v8/builtins.h"
#include "test/fuzz/fuzzer.h"

enum { SECTION_SPACING = 1 << 20, TEXT_INDEX = 0 };

static const char *const section_names[] = {".text", ".rodata", ".data.rel.ro", ".rela.dyn"};

struct fuzzed_file {
  struct runtime_file file;
  struct function_sink sink;
  // Each is allocated apart, so that a read past its end is caught.
  struct {
    char *bytes;
    size_t size;
  } sections[COUNT_OF(section_names)];
};

static struct file_section place_of(const struct fuzzed_file *file, size_t index) {
  return (struct file_section){(index + 1) * SECTION_SPACING, file->sections[index].size};
}

static struct file_section find_section(const struct runtime_file *file, const char *name) {
  for (size_t i = 0; i < COUNT_OF(section_names); i++)
    if (!strcmp(name, section_names[i])) return place_of((const struct fuzzed_file *)file, i);
  return (struct file_section){0};
}

static const void *read_file(const struct runtime_file *file, uint64_t address,
                             size_t bytes UNUSED) {
  return ((const struct fuzzed_file *)file)->sections[address / SECTION_SPACING - 1].bytes;
}

static void add_function(struct function_sink *sink, uint64_t start, uint32_t size,
                         const char *name) {
  struct file_section text = place_of(CONTAINER_OF(sink, struct fuzzed_file, sink), TEXT_INDEX);
  if (start < text.address || start + size > text.address + text.size || !strlen(name)) abort();
}

FUZZ() {
  struct fuzzed_file file = {{.find_section = find_section, .read = read_file},
                             .sink.add_function = add_function};
  for (size_t i = 0; i < COUNT_OF(section_names); i++) {
    struct cursor part = fuzz_part(&in);
    file.sections[i].bytes = fuzz_text(part);
    file.sections[i].size = part.left;
  }
  v8_builtins_read(&file.file, &file.sink);
  for (size_t i = 0; i < COUNT_OF(section_names); i++) free(file.sections[i].bytes);
}
