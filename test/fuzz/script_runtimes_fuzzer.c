// The recognition of Ruby or PHP in any file, a walk of its frames over any memory, and the weaving
// of its chain and of any other. The first byte chooses the runtime.
#include "src/profiling/modules/source_function.h"
#include "src/profiling/runtimes/runtime.h"
#include "src/profiling/runtimes/script/weave.h"
#include "test/fuzz/fuzzer.h"

enum { START = 0x1000, DEPTH = 6 };

static struct cursor contents, memory;

// Every page has the same bytes, so that any pointer leads somewhere.
static bool fetch(struct remote_memory *unused UNUSED, uint64_t address, uint8_t *page) {
  for (size_t i = 0; i < REMOTE_PAGE_BYTES; i++)
    page[i] = memory.left ? memory.at[i % memory.left] : 0;
  return address >> 32 == 0;
}

static bool has_function(const struct runtime_file *file UNUSED, const char *name UNUSED) {
  return true;
}

static uint64_t find_symbol(const struct runtime_file *file UNUSED, const char *name) {
  return contents.left % 2 && strstr(name, "vm_exec") ? 0 : START;
}

static struct file_section find_section(const struct runtime_file *file UNUSED,
                                        const char *name UNUSED) {
  return (struct file_section){START, contents.left};
}

static const void *read_contents(const struct runtime_file *file UNUSED, uint64_t address,
                                 size_t bytes) {
  struct cursor place = cursor_at(contents.at, contents.left, address - START);
  return cursor_take(&place, bytes);
}

static const char *make_name(const char *const *parts, int32_t number UNUSED, struct buffer *name) {
  return buffer_format(name, "%s%s%s", parts[SCRIPT_LABEL], parts[SCRIPT_SCOPE],
                       parts[SCRIPT_NAME]);
}

static void weave(struct cursor chain, uint8_t choice) {
  static const enum frame_role roles[] = {ROLE_INTERPRETER_LOOP, ROLE_RUNTIME, ROLE_PLAIN};
  static struct unwound_frame frames[MAX_USER_FRAMES];
  AUTO_BUFFER struct buffer definitions = {0};
  struct module_context context = {0};
  struct script_functions functions = {0};
  struct script_weaver weaver = {.unread_name = "[unread]"};
  definitions_begin(&context.definitions, &definitions);
  for (uint64_t i = 0; i < DEPTH; i++)
    frames[i] =
        (struct unwound_frame){source_function_add_label(&context.definitions, "", "native",
                                                         roles[(i + choice / 4) % COUNT_OF(roles)]),
                               START * i};
  struct unwound stack = {frames, DEPTH, .end = choice >> 1 & 1};
  script_weave(&weaver, &(struct script_reading){&functions, &context, 1, make_name, ""}, chain,
               &stack);
  if (stack.depth < DEPTH) abort();
  script_weaver_deinit(&weaver);
  script_functions_clear(&functions, &context);
  definition_writer_deinit(&context.definitions);
}

FUZZ() {
  uint8_t choice = cursor_u8(&in);
  const struct runtime *runtime = choice & 1 ? &php_runtime : &ruby_runtime;
  contents = fuzz_part(&in);
  memory = fuzz_part(&in);
  AUTO_FREE void *state = calloc(1, runtime->copier_bytes);
  struct runtime_layout layout = {0};
  struct still_thread thread = {{.fetch = fetch}, .sp = START - 8};
  struct runtime_copy copy = {0};
  runtime->recognize(&(struct runtime_file){has_function, find_symbol, find_section, read_contents},
                     &layout);
  runtime->copy(state, &layout, &thread, &copy);
  remote_memory_forget(&thread.memory);
  if (copy.size > RUNTIME_MAX_COPY_BYTES) abort();
  weave(cursor_over(copy.bytes, copy.size), choice);
  weave(in, choice);
}
