// Go, 1.18 and later. Its frames are native ones, but need have no CFI, symbols or DWARF. Instead
// every binary holds the runtime's own table of functions (table.h).
//
// A goroutine has a stack of its own. The runtime's inner work, the vDSO and all C code run on the
// thread's, which Go calls the system stack. The captures by BPF and by stopping copy both, by way
// of the goroutine's `g` and the thread's `m` (stacks.h), and reader.c steps between them.
#include <unistd.h>

#include "src/profiling/runtimes/go/frame_kinds.h"
#include "src/profiling/runtimes/go/goroutines.h"
#include "src/profiling/runtimes/go/table.h"

#define GO_STACKS_FUNCTION static
#define GO_LOOP(count, step, context) for (__u32 i = 0; i < (count) && !step(i, context); i++)
#define GO_READ(memory, address, out) \
  (pread(memory, out, sizeof *(out), (off_t)(address)) == sizeof *(out))
#include "src/profiling/runtimes/go/stacks.h"

static bool is_go(const struct runtime_file *file) {
  return file->find_section(file, ".go.buildinfo").size;
}

static bool recognize(const struct runtime_file *file, struct runtime_layout *layout) {
  struct file_section variables = file->find_section(file, ".bss");
  layout->words[GO_VARIABLES_START] = variables.address;
  layout->words[GO_VARIABLES_BYTES] = variables.size;
  return is_go(file);
}

static bool has_wide_note(const struct go_table *table, const struct go_function *function) {
  static const char reserves_64_bytes[] = "\x48\x83\xec\x40\x48\x83\xe4\xf0";  // sub, and align.
  const void *code = table->file->read(table->file, function->start, function->size);
  return code && memmem(code, function->size, reserves_64_bytes, strlen(reserves_64_bytes));
}

static uint32_t kind_of(const struct go_table *table, const struct go_function *function) {
  // A wrapper for the other calling convention has the same name, but leaves the stack alone.
  static const struct {
    const char *name;
    bool writes_sp;
    uint32_t kind;
  } kinds[] = {
      {"runtime.systemstack", true, GO_SWITCH},
      {"runtime.asmcgocall", true, GO_CALL_TO_C},
      {"runtime.systemstack_switch", false, GO_PARKED},
      {"runtime.morestack", true, GO_GROWTH},
      {"runtime.morestack_noctxt", false, GO_GROWTH},
      {"runtime.goschedImpl", false, GO_SCHEDULER},
      {"runtime.preemptPark", false, GO_SCHEDULER},
      {"runtime.cgocallback", true, GO_CALLBACK},
      {"crosscall2", false, GO_CALLED_BY_C},
      {"runtime.mcall", true, FRAME_SIZE_ROOT},
      {"gogo", true, FRAME_SIZE_ROOT},
  };
  uint32_t kind = function->writes_sp ? GO_MOVES_SP : FRAME_SIZE_PLAIN;
  for (size_t i = 0; i < COUNT_OF(kinds); i++)
    if (function->writes_sp >= kinds[i].writes_sp && !strcmp(function->name, kinds[i].name))
      kind = kinds[i].kind;
  if (kind == GO_CALL_TO_C && has_wide_note(table, function)) return GO_WIDE_CALL_TO_C;
  return function->is_top ? FRAME_SIZE_ROOT : kind;
}

// False when the sink is full.
static bool add_frame_sizes(const struct go_table *table, const struct go_function *function,
                            struct function_sink *sink) {
  uint32_t kind = kind_of(table, function);
  for (struct go_values sizes = go_table_values(table, function->frame_sizes);
       go_values_next(&sizes) && sizes.offset + sizes.size <= function->size;) {
    struct frame_size row = {function->start + sizes.offset, sizes.size,
                             MIN((uint32_t)sizes.value, MAX_PUSHED_BYTES), kind};
    if (!sink->add_frame_size(sink, row)) return false;
  }
  return true;
}

static void read_functions(const struct runtime_file *file, struct function_sink *sink) {
  struct go_table table;
  struct go_function function;
  if (!is_go(file) || !go_table_open(&table, file)) return;
  for (uint64_t i = 0; i < table.function_count && go_table_function(&table, i, &function); i++) {
    if (!function.frame_sizes) continue;
    sink->add_function(sink, function.start, function.size, function.name);
    if (!add_frame_sizes(&table, &function, sink)) return;
  }
}

static void read_lines(const struct runtime_file *file, struct line_sink *sink) {
  struct go_table table;
  if (!is_go(file) || !go_table_open(&table, file)) return;
  for (size_t i = 0; i < sink->count; i++) {
    struct source_line lines[MAX_INLINE_DEPTH];
    size_t count = go_table_find_lines(&table, sink->addresses[i], lines);
    if (count) sink->add_lines(sink, i, lines, count);
  }
}

const struct runtime go_runtime = {
    .language = "Go",
    .frame_type = "go",
    .names = &go_names,
    .recognize = recognize,
    .read_functions = read_functions,
    .read_lines = read_lines,
    .find_stack = go_find_stack,
    .list_tasks = go_goroutines_list,
    .task_marker = "[goroutine]",
    .allocator = {"Go's", "use its runtime/pprof package", .section = ".go.buildinfo"},
};
