// Copies and names V8's frames, with any version, copy and memory, in that order. The memory also
// holds the stack and the code, at its start.
#include "src/profiling/runtimes/runtime.h"
#include "src/profiling/runtimes/v8/frames.h"
#include "src/profiling/runtimes/v8/wasm.h"
#include "test/fuzz/fuzzer.h"

enum { START = 0x10000, FRAME = START + 48, CODE = START + 128, MAX_CODE_BYTES = 16 };

static struct cursor memory;

static bool fetch(struct remote_memory *unused UNUSED, uint64_t address, uint8_t *page) {
  uint64_t offset = address - START;
  if (offset >= memory.left) return false;
  memset(page, 0, REMOTE_PAGE_BYTES);
  memcpy(page, memory.at + offset, MIN(memory.left - offset, REMOTE_PAGE_BYTES));
  return true;
}

static bool read_uncached(struct v8_heap *heap, const struct memory_range *ranges, size_t count,
                          uint8_t *out) {
  for (size_t i = 0; i < count; out += ranges[i++].bytes)
    remote_memory_read(&heap->memory, ranges[i].address, out, ranges[i].bytes);
  return true;
}

// The offsets are those of Node 24.
static struct v8_layout layout_of(uint8_t major) {
  // clang-format off
  return (struct v8_layout){
      .bytecode_sizes = START, .major = major, .is_known = true,
      .script_type = 128, .debug_info_type = 129, .shared_type = 130, .scope_info_type = 131,
      .code_type = 132, .stream_type = 133, .bytecodes_type = 134, .interpreter_data_type = 135,
      .regexp_type = 136, .function_shared = 32, .shared_name = 24, .shared_script = 40,
      .shared_flags = 56, .code_data = 8, .code_positions = 16, .code_flags = 52, .code_size = 56,
      .stream_header_bytes = 32, .bytecodes_positions = 24, .bytecodes_data = 64,
      .literals_index = 3, .optimization_id_index = 6, .inlinings_index = 8, .baseline_kind = 10,
      .regexp_kind = 3, .wasm_frame_type = 4, .wasm_instance_link = 8, .bytecode_count = 208,
      .loop_bytecode = 146};
  // clang-format on
}

static void add_interpreted(struct v8_frames *frames, struct unwinder *unwinder,
                            struct runtime_copy copy) {
  static struct unwound_frame room[MAX_USER_FRAMES];
  struct stack_sample sample = {frames->heap.space,
                                .stack = {memory.at, START, .size = memory.left}};
  struct walk walk = {unwinder, &sample, &(struct unwound){.frames = room},
                      .view.context = &unwinder->cache.context};
  registers_set(&walk.registers, REGISTER_SP, START);
  registers_set(&walk.registers, REGISTER_FP, FRAME);
  unwinder->runtime_copy = (struct runtime_copy){RUNTIME_ID(v8), copy.size, .bytes = copy.bytes};
  v8_frames_add_at_frame_pointer(frames, &walk, true);
}

static void read_code(struct v8_heap *heap, const struct v8_identity *identity) {
  for (uint64_t address = CODE; address < CODE + MAX_CODE_BYTES; address++) {
    struct v8_code *code = v8_code_find(heap, address, address % 2 ? identity : NULL);
    if (code && code->function) v8_code_find_site(heap, code, address, identity);
    if (code && code->kind == V8_CODE_REGEXP) v8_code_name_regexp(heap, code, identity->shared);
    v8_heap_context(heap)->batch++;
    v8_codes_begin_batch(heap);
  }
}

static void read_webassembly(struct v8_heap *heap) {
  uint64_t instance = remote_memory_number(&heap->memory, START, sizeof instance);
  for (uint64_t address = CODE; address < CODE + MAX_CODE_BYTES; address++)
    v8_wasm_locate(heap, instance, address);
}

FUZZ() {
  struct v8_layout own = layout_of(cursor_u8(&in));
  struct cursor given = fuzz_part(&in);
  memory = in;
  struct runtime_layout layout = {0};
  memcpy(layout.words, &own, sizeof own);
  AUTO_FREE void *copier = calloc(1, v8_runtime.copier_bytes);
  struct still_thread thread = {{.fetch = fetch}, .sp = START, .fp = FRAME};
  struct runtime_copy copy = {0};
  struct v8_identity identity = {0};
  if (v8_runtime.copy(copier, &layout, &thread, &copy))
    memcpy(&identity, copy.bytes, sizeof identity);
  remote_memory_forget(&thread.memory);

  AUTO_BUFFER struct buffer definitions = {0};
  struct unwinder unwinder = {.cache.context = {.batch = 1, .is_ending = true}};
  struct runtime_findings findings = {0};
  struct runtime_reader reader = {.cache = &unwinder.cache, .findings = &findings};
  struct v8_frames frames = {
      .heap = {{.fetch = fetch}, read_uncached, own, &reader, .space = &(struct address_space){0}}};
  struct definition_writer *writer = &unwinder.cache.context.definitions;
  definitions_begin(writer, &definitions);
  add_interpreted(&frames, &unwinder, copy);
  add_interpreted(&frames, &unwinder, (struct runtime_copy){.size = given.left, given.at});
  read_code(&frames.heap, &identity);
  read_webassembly(&frames.heap);
  v8_frames_clear(&frames);
  definitions_retire_all(writer, &writer->markers);
  definition_writer_deinit(writer);
  buffer_deinit(&unwinder.cache.context.scratch);
  buffer_deinit(&findings.notes);
}
