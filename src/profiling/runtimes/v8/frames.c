#include "src/profiling/runtimes/v8/frames.h"

#include "src/profiling/jit/jit_code.h"
#include "src/profiling/modules/source_function.h"
#include "src/profiling/runtimes/list.h"
#include "src/profiling/runtimes/v8/positions.h"
#include "src/profiling/runtimes/v8/wasm.h"
#include "src/profiling/unwind/derived_rules.h"

static bool is_x86(void) { return cpu.return_slot == REGISTER_PC; }

// Zero unless the frame reaches so far.
static uint64_t read_slot(const struct walk *walk, int64_t offset) {
  const struct registers *registers = &walk->registers;
  uint64_t address = registers->values[REGISTER_FP] + offset, word;
  return registers_have(registers, REGISTER_FP) && address >= registers->values[REGISTER_SP] &&
                 stack_read(&walk->sample->stack, address, &word)
             ? word
             : 0;
}

uint64_t v8_frames_find_type(const struct walk *walk) {
  enum { MAX_TYPE = 64 };
  uint64_t mark = read_slot(walk, V8_FRAME_CONTEXT);
  return mark % 2 || mark / 2 > MAX_TYPE ? 0 : mark / 2;
}

// A sample's copy, split into its parts. It has no frames if it is none of ours.
struct parts {
  struct v8_copy_ending ending;
  const uint8_t *frames;  // The functions lie in front of these.
  size_t function_count;
};

static struct parts split_copy(const struct walk *walk) {
  const struct runtime_copy *copy = &walk->unwinder->runtime_copy;
  struct parts parts = {0};
  if (copy->runtime != RUNTIME_ID(v8) || copy->size < sizeof parts.ending) return parts;
  size_t bytes = copy->size - sizeof parts.ending;
  memcpy(&parts.ending, (const uint8_t *)copy->bytes + bytes, sizeof parts.ending);
  if (parts.ending.frame_count > bytes / sizeof(struct v8_copied_frame)) return (struct parts){0};
  bytes -= parts.ending.frame_count * sizeof(struct v8_copied_frame);
  parts.frames = (const uint8_t *)copy->bytes + bytes;
  parts.function_count = bytes / sizeof(struct v8_identity);
  return parts;
}

static bool take_identity(const struct parts *parts, size_t index, struct v8_identity *identity) {
  return index < parts->function_count &&
         memcpy(identity, parts->frames - (index + 1) * sizeof *identity, sizeof *identity);
}

// Which function the sample found in the frame that the frame pointer leads to.
static bool find_identity(const struct walk *walk, struct v8_identity *identity) {
  if (!read_slot(walk, V8_FRAME_FUNCTION)) return false;
  struct parts parts = split_copy(walk);
  uint64_t offset = walk->registers.values[REGISTER_FP] - parts.ending.base;
  for (size_t low = 0, high = parts.ending.frame_count; low < high;) {
    size_t index = (low + high) / 2;
    struct v8_copied_frame frame;
    memcpy(&frame, parts.frames + index * sizeof frame, sizeof frame);
    if (frame.offset == offset) return take_identity(&parts, frame.function, identity);
    if (frame.offset < offset) {
      low = index + 1;
    } else {
      high = index;
    }
  }
  return false;
}

// Whether the sample shows that code with no whole frame was its function's.
static bool find_frameless_identity(struct v8_heap *heap, const struct walk *walk,
                                    struct v8_code *code, struct v8_identity *identity) {
  struct parts parts = split_copy(walk);
  for (size_t i = 0; !walk->is_return && i < COUNT_OF(parts.ending.frameless); i++) {
    if (take_identity(&parts, parts.ending.frameless[i] - (size_t)1, identity) &&
        identity->script && v8_code_is_of(heap, code, identity))
      return true;
  }
  return false;
}

bool v8_frames_add_unread(struct walk *walk) {
  uint32_t marker =
      source_function_marker(&walk->view.context->definitions, "[unread JavaScript frames]");
  const struct unwound *result = walk->result;
  return (result->depth && result->frames[result->depth - 1].location == marker) ||
         walk_add_frame(walk, marker);
}

static bool add_location(struct walk *walk, uint32_t location) {
  return location ? walk_add_frame(walk, location) : v8_frames_add_unread(walk);
}

static bool add_label(struct walk *walk, uint32_t *label, const char *name, enum frame_role role) {
  if (!*label)
    *label =
        source_function_add_label(&walk->view.context->definitions, JIT_MODULE_PATH, name, role);
  return walk_add_frame(walk, *label);
}

// The frame has the offset of the last bytecode that made a call. A bytecode's handler keeps the
// present one in a register, until it needs that for something else.
static int32_t find_bytecode_offset(const struct v8_heap *heap, const struct walk *walk) {
  enum { X86_OFFSET = 9, X86_BYTECODES = 12, ARM64_OFFSET = 19, ARM64_BYTECODES = 20 };
  enum { MAX_HANDLER_DEPTH = 2, MAX_OFFSET = 1 << 24 };
  const uint64_t *sampled = walk->sample->registers.values;
  int32_t first = heap->layout.bytecodes_data - V8_TAG;
  uint64_t running = sampled[cpu_slot_of(&cpu, is_x86() ? X86_OFFSET : ARM64_OFFSET)] - first;
  uint64_t bytecodes = sampled[cpu_slot_of(&cpu, is_x86() ? X86_BYTECODES : ARM64_BYTECODES)];
  if (walk->result->depth <= MAX_HANDLER_DEPTH && running < MAX_OFFSET &&
      sampled[REGISTER_FP] == walk->registers.values[REGISTER_FP] &&
      bytecodes == read_slot(walk, V8_FRAME_BYTECODES))
    return (int32_t)running;
  int32_t saved = v8_small_integer(read_slot(walk, V8_FRAME_BYTECODE_OFFSET));
  return saved < first ? V8_NO_POSITION : saved - first;
}

static bool add_interpreted(struct v8_heap *heap, struct walk *walk,
                            const struct v8_identity *identity) {
  struct v8_function *function = v8_function_find(heap, identity);
  if (!function) return v8_frames_add_unread(walk);
  return add_location(
      walk, v8_function_locate_bytecode(heap, function, identity, find_bytecode_offset(heap, walk),
                                        ROLE_INTERPRETED));
}

// For a frame whose place in its code is unknown, and so is what may be inlined there.
static bool add_only_function(struct v8_heap *heap, struct walk *walk,
                              const struct v8_identity *identity) {
  struct v8_function *function = v8_function_find(heap, identity);
  return v8_frames_add_unread(walk) &&
         (!function ||
          add_location(walk, v8_function_locate(heap, function, V8_NO_POSITION, ROLE_COMPILED)));
}

// `identity` is null if the sample does not show whose frame this is.
static bool add_compiled(struct v8_heap *heap, struct walk *walk, struct v8_code *code,
                         uint64_t address, const struct v8_identity *identity) {
  if (code && code->kind == V8_CODE_OTHER && identity) return add_interpreted(heap, walk, identity);
  const struct v8_site *site =
      code && code->function ? v8_code_find_site(heap, code, address, identity) : NULL;
  if (!site) return identity ? add_only_function(heap, walk, identity) : v8_frames_add_unread(walk);
  for (uint32_t i = 0; i < site->count; i++)
    if (!walk_add_frame(walk, site->locations[i])) return false;
  return true;
}

static bool is_code_address(const struct walk *walk, uint64_t word) {
  return address_space_find(walk->view.space, word & cpu.code_address_mask);
}

// Running code has no frame in its prologue and its epilogue. Then its return address is in the
// link register, or one of the top two words.
static struct rule find_rule(const struct walk *walk, const struct v8_code *code,
                             bool is_frame_own) {
  uint64_t sp = walk->registers.values[REGISTER_SP], top[2] = {0};
  if (walk->is_return) return (struct rule){.kind = RULE_FRAME_POINTER};
  for (size_t i = 0; i < COUNT_OF(top); i++) stack_read(&walk->sample->stack, sp + 8 * i, &top[i]);
  if (is_frame_own && is_x86() && !is_code_address(walk, top[0]) && !is_code_address(walk, top[1]))
    return (struct rule){.kind = RULE_FRAME_POINTER};
  if (!code) return (struct rule){.kind = RULE_MAYBE_FRAMELESS};
  return derived_rules_find_in_jit(&walk->view, hash_mix(code->start ^ code->read_at_ns),
                                   code->start, code->size, walk->registers.values[REGISTER_PC]);
}

// The expression is the last of nine arguments. On arm64, ten saved registers lie below it.
static bool add_regexp(struct v8_frames *frames, struct walk *walk, struct v8_code *code,
                       bool has_frame) {
  uint64_t object = has_frame ? read_slot(walk, is_x86() ? 32 : 96) : 0;
  bool is_same = object || code->known_since_ns < walk->view.context->sampled_at_ns;
  uint32_t label = is_same ? v8_code_name_regexp(&frames->heap, code, object) : 0;
  return label ? walk_add_frame(walk, label)
               : add_label(walk, &frames->regexp_label, "RegExp", ROLE_COMPILED);
}

static enum runtime_step step_after(bool is_added) {
  return is_added ? STEP_TAKEN : STEP_ENDS_STACK;
}

static bool has_jit_map(const struct v8_frames *frames, const struct walk *walk) {
  return !jit_code_lacks_names(frames->heap.reader->cache, walk->view.space);
}

static enum runtime_step step_webassembly(struct v8_frames *frames, struct walk *walk) {
  uint64_t address = walk->registers.values[REGISTER_PC] - walk->is_return;
  uint32_t location = v8_wasm_locate(&frames->heap, read_slot(walk, V8_FRAME_FUNCTION), address);
  if (!location && has_jit_map(frames, walk)) return STEP_NOT_OURS;
  bool is_added = location ? walk_add_frame(walk, location)
                           : add_label(walk, &frames->wasm_label, "WebAssembly", ROLE_COMPILED);
  return step_after(is_added && walk_step(walk, find_rule(walk, NULL, true)));
}

static bool add_stub(struct v8_frames *frames, struct walk *walk) {
  return add_label(walk, &frames->builtin_label, "V8 stub", ROLE_RUNTIME);
}

// Baseline code has no frame only in the call that begins it, and until then its function has not
// started.
static bool is_machinery(const struct walk *walk, const struct v8_code *code, struct rule rule) {
  if (code->kind == V8_CODE_BASELINE) return rule.kind == RULE_FRAMELESS;
  return code->kind == V8_CODE_OTHER &&
         (rule.kind == RULE_FRAMELESS || !v8_is_object(read_slot(walk, V8_FRAME_CONTEXT)));
}

enum runtime_step v8_frames_step(struct v8_frames *frames, struct walk *walk) {
  struct v8_heap *heap = &frames->heap;
  uint64_t address = walk->registers.values[REGISTER_PC] - walk->is_return;
  if (!walk->unwinder->runtime_copy.size && has_jit_map(frames, walk)) return STEP_NOT_OURS;
  if (v8_frames_find_type(walk) == heap->layout.wasm_frame_type)
    return step_webassembly(frames, walk);
  struct v8_identity identity;
  bool is_identified = find_identity(walk, &identity) && identity.script;
  struct v8_code *own = is_identified ? v8_code_find(heap, address, &identity) : NULL;
  struct v8_code *code = own ?: v8_code_find(heap, address, NULL);
  if (!code && !is_identified && has_jit_map(frames, walk)) return STEP_NOT_OURS;
  struct rule rule = find_rule(walk, code, own);
  bool has_frame = rule.kind == RULE_FRAME_POINTER, is_added;
  if (code && code->kind == V8_CODE_REGEXP && !(is_identified && has_frame)) {
    is_added = add_regexp(frames, walk, code, has_frame);
  } else if (has_frame && is_identified) {
    uint64_t sampled_at_ns = walk->view.context->sampled_at_ns;
    if (own && sampled_at_ns) own->known_since_ns = MIN(own->known_since_ns, sampled_at_ns);
    is_added = add_compiled(heap, walk, own, address, &identity);
  } else if (code && code->kind != V8_CODE_OTHER &&
             find_frameless_identity(heap, walk, code, &identity)) {
    is_added = add_compiled(heap, walk, code, address, &identity);
  } else if (code && is_machinery(walk, code, rule)) {
    is_added = add_stub(frames, walk);
  } else {
    bool was_there = code && code->kind == V8_CODE_OPTIMIZED && !code->is_gone &&
                     !code->is_in_doubt && code->known_since_ns < walk->view.context->sampled_at_ns;
    is_added = add_compiled(heap, walk, was_there ? code : NULL, address, NULL);
  }
  return step_after(is_added && walk_step(walk, rule));
}

static void note_interpreter_return(struct v8_frames *frames, uint64_t pc) {
  for (size_t i = 0; i < V8_INTERPRETER_RETURNS; i++) {
    if (!frames->interpreter_returns[i]) frames->interpreter_returns[i] = pc;
    if (frames->interpreter_returns[i] == pc) return;
  }
}

// Adds the frames if the word is an address that the frame's function may be returned to.
static enum runtime_step try_return_address(struct v8_frames *frames, struct walk *walk,
                                            const struct v8_identity *identity, uint64_t word) {
  struct v8_heap *heap = &frames->heap;
  uint64_t pc = word & cpu.code_address_mask;
  const struct mapping *mapping = address_space_find(walk->view.space, pc);
  if (!mapping) return STEP_NOT_OURS;
  for (size_t i = 0; i < V8_INTERPRETER_RETURNS; i++) {
    if (frames->interpreter_returns[i] == pc)
      return step_after(add_interpreted(heap, walk, identity));
  }
  struct v8_code *code =
      mapping->kind == MAPPING_ANONYMOUS ? v8_code_find(heap, pc - 1, identity) : NULL;
  if (!code) return STEP_NOT_OURS;
  return step_after(add_compiled(heap, walk, code, pc - 1, identity));
}

// Baseline code ends by jumping to a builtin, with its frame still there.
static bool is_leaving_baseline(const struct walk *walk) {
  const struct module *module = walk->view.module;
  uint64_t pc = walk->registers.values[REGISTER_PC] - walk->is_return, address;
  if (!module_address_of(module, module_offset_of(&walk->view, pc), &address)) return false;
  const struct symbol *symbol = image_find(module->image, IMAGE_SYMBOLS, address);
  return symbol && !strcmp((const char *)image_part(module->image, IMAGE_NAMES) + symbol->name,
                           V8_LEAVING_BUILTIN);
}

// A builtin that moves its arguments holds its return address in a register meanwhile, or under a
// few words.
static enum runtime_step add_caller(struct v8_frames *frames, struct walk *walk,
                                    const struct v8_identity *identity) {
  enum { MAX_WORDS = 8 };
  const struct registers *registers = &walk->registers;
  enum runtime_step step = STEP_NOT_OURS;
  for (int slot = REGISTER_FP + 1; !step && slot < cpu.slot_count; slot++) {
    if (registers_have(registers, slot))
      step = try_return_address(frames, walk, identity, registers->values[slot]);
  }
  uint64_t sp = registers->values[REGISTER_SP], word;
  uint64_t end = MIN(sp + MAX_WORDS * sizeof word, registers->values[REGISTER_FP]);
  for (uint64_t at = sp; !step && at < end && stack_read(&walk->sample->stack, at, &word); at += 8)
    step = try_return_address(frames, walk, identity, word);
  if (step) return step;
  struct v8_function *function =
      is_leaving_baseline(walk) ? v8_function_find(&frames->heap, identity) : NULL;
  if (function) {
    return step_after(add_location(
        walk,
        v8_function_locate(&frames->heap, function, (int32_t)(function->end - 1), ROLE_COMPILED)));
  }
  return step_after(add_only_function(&frames->heap, walk, identity));
}

enum runtime_step v8_frames_add_at_frame_pointer(struct v8_frames *frames, struct walk *walk,
                                                 bool is_interpreter) {
  struct v8_identity identity;
  uint64_t type = v8_frames_find_type(walk);
  bool is_identified = find_identity(walk, &identity);
  bool is_stub =
      is_identified ? !identity.script : type && type != frames->heap.layout.wasm_frame_type;
  if (is_stub) return is_interpreter ? STEP_TAKEN : step_after(add_stub(frames, walk));
  if (!is_interpreter) return is_identified ? add_caller(frames, walk, &identity) : STEP_NOT_OURS;
  if (!walk->is_return && !read_slot(walk, V8_FRAME_FUNCTION)) return STEP_TAKEN;
  if (!is_identified) return step_after(v8_frames_add_unread(walk));
  if (walk->is_return) note_interpreter_return(frames, walk->registers.values[REGISTER_PC]);
  return step_after(add_interpreted(&frames->heap, walk, &identity));
}

void v8_frames_clear(struct v8_frames *frames) {
  struct definition_writer *writer = &v8_heap_context(&frames->heap)->definitions;
  definitions_retire(writer, frames->builtin_label);
  definitions_retire(writer, frames->wasm_label);
  definitions_retire(writer, frames->regexp_label);
  frames->builtin_label = frames->wasm_label = frames->regexp_label = 0;
  v8_wasm_clear(&frames->heap);
  v8_codes_clear(&frames->heap);
  v8_functions_clear(&frames->heap);
  remote_memory_forget(&frames->heap.memory);
}
