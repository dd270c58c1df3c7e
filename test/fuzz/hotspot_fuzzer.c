// Steps through HotSpot's frames, with any layout, stack and memory, in that order.
#include "src/profiling/runtimes/hotspot/bytecode.h"
#include "src/profiling/runtimes/hotspot/class_names.h"
#include "src/profiling/runtimes/hotspot/code_cache.h"
#include "src/profiling/runtimes/hotspot/frames.h"
#include "src/profiling/runtimes/hotspot/methods.h"
#include "src/profiling/runtimes/hotspot/vm_flags.h"
#include "test/fuzz/fuzzer.h"

enum { START = 0x1000, INTERPRETER_END = 0x1400, END = 0x3000, MAX_STEPS = 8 };

static struct cursor memory;

// Every page has the same bytes, so that any pointer leads somewhere.
static bool fetch(struct remote_memory *unused UNUSED, uint64_t address, uint8_t *page) {
  for (size_t i = 0; i < REMOTE_PAGE_BYTES; i++)
    page[i] = memory.left ? memory.at[i % memory.left] : 0;
  return address >> 32 == 0;
}

static bool read_uncached(struct jvm *jvm, const struct memory_range *ranges, size_t count,
                          uint8_t *out) {
  for (size_t i = 0; i < count; out += ranges[i++].bytes)
    remote_memory_read(&jvm->memory, ranges[i].address, out, ranges[i].bytes);
  return true;
}

// Each variable of both tables has another address.
static uint64_t find_variable(const struct loaded_library *library UNUSED, const char *name) {
  return START + 8 * (hash_bytes(name, strlen(name)) % 64);
}

static void read_tables(struct jvm *jvm) {
  hotspot_runtime.find_switch(&(struct loaded_library){&jvm->memory, find_variable},
                              &(uint64_t){0});
}

static void take_layout(struct jvm *jvm, struct cursor in) {
  struct vm_field *fields = (struct vm_field *)&jvm->layout;
  jvm->major_version = cursor_u8(&in);
  for (size_t i = 0; i < sizeof jvm->layout / sizeof *fields; i++) {
    uint8_t offset = cursor_u8(&in), power = cursor_u8(&in) % 5;
    fields[i] = (struct vm_field){offset, (1 << power) / 2};
  }
  jvm->layout.place_size.offset =
      jvm->layout.place_size.offset ?: 1;  // As vm_layout_read makes sure.
}

FUZZ() {
  static struct unwound_frame frames[MAX_USER_FRAMES];
  struct cursor layout = fuzz_part(&in), stack = fuzz_part(&in);
  AUTO_BUFFER struct buffer definitions = {0};
  struct module_context context = {.batch = 1, .sampled_at_ns = UINT64_MAX};
  struct jvm jvm = {{.fetch = fetch}, read_uncached, .context = &context};
  memory = in;
  definitions_begin(&context.definitions, &definitions);
  if (layout.left % 16 == 1) read_tables(&jvm);
  take_layout(&jvm, layout);
  jvm_start(&jvm);
  if (layout.left % 16 == 2) vm_flags_find(&jvm.layout, &jvm.memory, EXACT_RECORDS_FLAG);
  jvm.heaps[0] = (struct code_heap){START, END, START, 8};
  jvm.codelets.count = 0;
  (void)VECTOR_PUSH(&jvm.codelets, (struct codelet){START, INTERPRETER_END, layout.left % 2});

  bytecode_may_call(&jvm.memory, START, memory.left);
  AUTO_BUFFER struct buffer name = {0};
  if (memory.left && buffer_append(&name, memory.at, memory.left)) class_names_make_stable(&name);
  struct step_code code = {&jvm.memory, START, END, .frame_bytes = layout.left % 4 * 16};
  steps_find_in_stub(&code, START + stack.left % 256, layout.left % 2, &(struct step){0});

  struct address_space space = {0};
  struct stack_sample sample = {&space, .stack = {stack.at, START, .size = stack.left}};
  struct unwound result = {.frames = frames};
  for (int step = 0; step < MAX_STEPS; step++) {
    struct walk walk = {.sample = &sample, &result, .view.space = &space, .is_return = step % 2};
    for (int slot = 0; slot < REGISTER_SLOTS; slot++)
      registers_set(&walk.registers, slot, cursor_u16(&stack));
    walk.registers.values[REGISTER_SP] = START;
    java_frames_step(&jvm, &walk);
    code_cache_end_walk(&jvm, jvm_check(&jvm));
  }
  code_cache_clear(&jvm);
  java_methods_clear(&jvm);
  if (jvm.bytes) abort();
  jvm_deinit(&jvm);
  definition_writer_deinit(&context.definitions);
}
