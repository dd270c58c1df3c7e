// Go's table of functions. The input is a loaded file, all of which stands for each section.
#include "src/profiling/runtimes/runtime.h"
#include "test/fuzz/fuzzer.h"

enum { FILE_ADDRESS = 0x1000, MAX_ADDRESSES = 64 };

struct fuzzed_file {
  struct runtime_file file;
  struct cursor bytes;
};

static struct file_section find_section(const struct runtime_file *file, const char *name UNUSED) {
  return (struct file_section){FILE_ADDRESS, ((const struct fuzzed_file *)file)->bytes.left};
}

static const void *read_file(const struct runtime_file *file, uint64_t address, size_t bytes) {
  struct cursor rest = ((const struct fuzzed_file *)file)->bytes;
  cursor_take(&rest, address - FILE_ADDRESS);
  return cursor_take(&rest, bytes);
}

struct functions {
  struct function_sink sink;
  uint64_t addresses[MAX_ADDRESSES];
  size_t count;
  uint64_t start, size;  // Of the last.
};

static void add_function(struct function_sink *sink, uint64_t start, uint32_t size,
                         const char *name UNUSED) {
  ((struct functions *)sink)->start = start;
  ((struct functions *)sink)->size = size;
}

static bool add_frame_size(struct function_sink *sink, struct frame_size row) {
  struct functions *functions = (struct functions *)sink;
  if (!row.size || row.start - functions->start + row.size > functions->size) abort();
  functions->addresses[functions->count++] = row.start;
  return functions->count < MAX_ADDRESSES;
}

static void add_lines(struct line_sink *sink, size_t index, const struct source_line *lines,
                      size_t count) {
  if (index >= sink->count || count > MAX_INLINE_DEPTH) abort();
  for (size_t i = 0; i < count; i++)
    if (strlen(lines[i].file) && !lines[i].line) abort();
}

FUZZ() {
  struct fuzzed_file file = {{.find_section = find_section, .read = read_file}, in};
  struct functions functions = {.sink = {add_function, add_frame_size}};
  go_runtime.read_functions(&file.file, &functions.sink);
  go_runtime.read_lines(&file.file,
                        &(struct line_sink){functions.addresses, functions.count, add_lines});
}
