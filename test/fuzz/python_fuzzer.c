// A walk of Python's frames over any memory, and the weaving of its chain and of any other. The
// first byte chooses the version.
#include "src/profiling/modules/source_function.h"
#include "src/profiling/runtimes/python/weave.h"
#include "src/profiling/runtimes/runtime.h"
#include "test/fuzz/fuzzer.h"

enum { RUNTIME = 0x1000, DEPTH = 4 };

static struct cursor memory;
static uint64_t version;

// Every page has the same bytes, so that any pointer leads somewhere.
static bool fetch(struct remote_memory *unused UNUSED, uint64_t address, uint8_t *page) {
  for (size_t i = 0; i < REMOTE_PAGE_BYTES; i++)
    page[i] = memory.left ? memory.at[i % memory.left] : 0;
  return address >> 32 == 0;
}

static uint64_t find_symbol(const struct runtime_file *file UNUSED, const char *name) {
  return !strcmp(name, "Py_Version");
}

static struct file_section find_section(const struct runtime_file *file UNUSED, const char *name) {
  return (struct file_section){.address = strcmp(name, ".PyRuntime") ? 0 : RUNTIME};
}

// From 3.13, the input also gives the offsets.
static const void *read_start(const struct runtime_file *file UNUSED, uint64_t address,
                              size_t bytes) {
  if (address == 1) return &version;
  return address - RUNTIME + bytes <= memory.left ? memory.at + address - RUNTIME : NULL;
}

static void weave(struct cursor chain, enum stack_end end) {
  static struct unwound_frame frames[MAX_USER_FRAMES];
  AUTO_BUFFER struct buffer definitions = {0};
  struct module_context context = {0};
  struct python_codes codes = {0};
  struct python_weaver weaver = {0};
  definitions_begin(&context.definitions, &definitions);
  uint32_t loop =
      source_function_add_label(&context.definitions, "", "loop", ROLE_INTERPRETER_LOOP);
  for (uint64_t i = 0; i < DEPTH; i++) frames[i] = (struct unwound_frame){loop, RUNTIME * i};
  python_weave(&weaver, (struct python_reading){&codes, .context = &context}, chain,
               &(struct unwound){frames, DEPTH, .end = end});
  python_weaver_deinit(&weaver);
  python_codes_clear(&codes, &context);
  definition_writer_deinit(&context.definitions);
}

FUZZ() {
  uint8_t choice = cursor_u8(&in);
  version = 3 << 24 | (8 + choice % 8) << 16;
  memory = fuzz_part(&in);
  AUTO_FREE void *state = calloc(1, python_runtime.copier_bytes);
  struct runtime_layout layout = {0};
  struct still_thread thread = {{.fetch = fetch}, .thread_pointer = RUNTIME};
  struct runtime_copy copy;
  python_runtime.recognize(&(struct runtime_file){NULL, find_symbol, find_section, read_start},
                           &layout);
  python_runtime.copy(state, &layout, &thread, &copy);
  remote_memory_forget(&thread.memory);
  if (copy.size > RUNTIME_MAX_COPY_BYTES) abort();
  weave(cursor_over(copy.bytes, copy.size), choice >> 7);
  weave(in, choice >> 7);
}
