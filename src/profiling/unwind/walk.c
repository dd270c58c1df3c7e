#include "src/profiling/unwind/walk.h"

#include "src/base/clock.h"
#include "src/profiling/jit/moved_code.h"
#include "src/profiling/modules/source_function.h"
#include "src/profiling/unwind/cfi.h"
#include "src/profiling/unwind/derived_rules.h"
#include "src/profiling/unwind/rule_finder.h"

enum {
  MAX_FRAME_BYTES = 64 * 1024 * 1024,  // An address further up is not on this stack.
  MAX_LEAF_BYTES = 512,
};

static const struct cpu_facts *facts_of(const struct walk *walk) {
  return cpu_of(walk->sample->is_32_bit);
}

static bool holds(const struct visited_mapping *visited, uint64_t pc) {
  return visited->module && visited->mapping->start <= pc && pc < visited->mapping->end;
}

static struct visited_mapping visit(struct walk *walk, uint64_t pc) {
  struct visited_mapping *visited = walk->visited, found = visited[1];
  if (holds(visited, pc)) return *visited;
  if (!holds(&found, pc)) {
    found = (struct visited_mapping){.mapping = address_space_find(walk->view.space, pc)};
    if (!found.mapping) return found;
    found.module = module_cache_find(&walk->unwinder->cache, walk->view.space, found.mapping);
  }
  visited[1] = visited[0];
  return visited[0] = found;
}

static bool enter(struct walk *walk, struct module_view *view, uint64_t pc) {
  struct visited_mapping found = visit(walk, pc);
  view->mapping = found.mapping;
  if (!found.mapping) return false;
  view->module = found.module;
  if (UNLIKELY(view->module && !view->module->image))
    moved_code_enter(&walk->unwinder->cache, view, pc);
  const struct image *image = view->module ? view->module->image : NULL;
  if (UNLIKELY(image && image->runtime.runtime)) {
    const struct runtime_reader *reader =
        runtime_reader_find(walk->unwinder->readers, image->runtime.runtime);
    if (reader && (reader->operations->note_sample || walk->unwinder->notes_all_runtimes))
      walk->unwinder->runtime_address = pc;
  }
  return view->module;
}

bool walk_enter(struct walk *walk, uint64_t pc) {
  return enter(walk, &walk->view, pc) ||
         walk_stop(walk, walk->view.mapping ? STACK_OUT_OF_MEMORY : STACK_NO_MAPPING);
}

bool walk_add_frame(struct walk *walk, uint32_t location) {
  struct unwound *result = walk->result;
  if (!location) return walk_stop(walk, STACK_OUT_OF_MEMORY);
  if (result->depth == MAX_USER_FRAMES) return walk_stop(walk, STACK_TRUNCATED);
  result->frames[result->depth++] =
      (struct unwound_frame){location, walk->registers.values[REGISTER_SP]};
  return true;
}

bool walk_has_time(struct walk *walk) {
  enum { STEPS_PER_LOOK = 16, MAX_MS = 100, MAX_DERIVATIONS = 512 };
  // The helper's time is not on our clock.
  uint32_t derivations = walk->unwinder->cache.context.derivations;
  if (!walk->slow_steps) walk->first_derivation = derivations;
  if (derivations - walk->first_derivation > MAX_DERIVATIONS)
    return walk_stop(walk, STACK_TRUNCATED);
  if (++walk->slow_steps % STEPS_PER_LOOK) return true;
  uint64_t now_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  if (!walk->deadline_ns) walk->deadline_ns = now_ns + MAX_MS * NS_PER_MS;
  return now_ns < walk->deadline_ns || walk_stop(walk, STACK_TRUNCATED);
}

static bool is_near(struct stack_range range, uint64_t sp) {
  return sp - range.start < range.end - range.start + 64 * KIB;
}

// What was copied of the stack that the present frame is on, or else of the sampled one.
static struct stack_range present_range(const struct walk *walk) {
  const struct stack_copy *stack = &walk->sample->stack;
  if (!stack->scattered) {
    return (struct stack_range){stack->start, stack->start + stack->size,
                                walk->sample->is_copy_full};
  }
  const struct stack_range *ranges = stack->scattered->ranges;
  uint64_t sp = walk->registers.values[REGISTER_SP];
  return ranges[ranges[1].start && sp - ranges[1].start < sp - ranges[0].start];
}

bool walk_stop_outside_copy(struct walk *walk, uint64_t address) {
  struct stack_range range = present_range(walk);
  if (walk->is_past_signal && !is_near(range, walk->registers.values[REGISTER_SP]))
    return walk_stop(walk, STACK_ON_SIGNAL_STACK);
  if (address - range.start > MAX_FRAME_BYTES) return walk_stop(walk, STACK_BAD_UNWIND_DATA);
  bool is_in_gap = walk->sample->stack.scattered && address < range.end;
  return walk_stop(walk, range.is_cut && !is_in_gap ? STACK_TRUNCATED : STACK_NOT_RESIDENT);
}

enum call_kind walk_call_before(struct walk *walk, uint64_t pc, uint64_t *target) {
  struct module_view caller = {walk->view.context, .space = walk->view.space};
  struct code_window code;
  struct rule landing;
  int64_t distance = 0;
  if (!enter(walk, &caller, pc - cpu.call_bytes)) return CALL_NONE;
  if (!caller.module->image || !module_read_window(&caller, pc, &code)) return CALL_INDIRECT;
  enum call_kind kind = cpu_call_before(&code, &distance);
  *target = pc + distance;
  if (kind != CALL_NONE) return kind;
  uint64_t address;
  bool is_landing =
      cpu_rule_for_landing(&code, &landing) ||
      (module_address_of(caller.module, module_offset_of(&caller, pc), &address) &&
       runtime_reader_is_landing(walk->unwinder->readers, caller.module->image, address));
  return is_landing ? CALL_INDIRECT : CALL_NONE;
}

static bool enter_file(struct walk *walk, struct module_view *view, uint64_t word) {
  *view = (struct module_view){walk->view.context, .space = walk->view.space};
  return enter(walk, view, word) && view->mapping->file;
}

bool walk_is_in_file(struct walk *walk, uint64_t word) {
  struct module_view view;
  return enter_file(walk, &view, word);
}

enum call_kind walk_call_in_runtime(struct walk *walk, uint64_t word, uint32_t runtime,
                                    struct module_view *view) {
  struct code_window code;
  return enter_file(walk, view, word) && view->module->image &&
                 view->module->image->runtime.runtime == runtime &&
                 module_read_window(view, word, &code)
             ? cpu_call_before(&code, &(int64_t){0})
             : CALL_NONE;
}

// Whether the present frame's address lies in code and, as far as we can see, after a call.
static bool is_after_call(struct walk *walk) {
  uint64_t pc = walk->registers.values[REGISTER_PC], target;
  if (pc && pc == walk->true_return) return true;
  if (walk_call_before(walk, pc, &target) == CALL_NONE) return false;
  walk->true_return = pc;
  return true;
}

// Every CPU that we target stores the caller's frame pointer with the return address above it.
bool walk_step_frame_pointer(struct walk *walk) {
  struct registers *registers = &walk->registers;
  const struct stack_copy *stack = &walk->sample->stack;
  uint64_t fp = registers->values[REGISTER_FP], next_fp, pc;
  size_t word = facts_of(walk)->word_bytes;
  if (!registers_have(registers, REGISTER_FP) || (fp & (word - 1)) ||
      fp - registers->values[REGISTER_SP] > 16 * MIB) {
    return walk_stop(walk, STACK_NO_FRAME_POINTER);
  }
  if (!stack_read_word(stack, fp, word, &next_fp) ||
      !stack_read_word(stack, fp + word, word, &pc)) {
    return walk_stop_outside_copy(walk, fp + word);
  }
  pc &= cpu.code_address_mask;
  if (!visit(walk, pc - cpu.call_bytes).mapping) return walk_stop(walk, STACK_NO_FRAME_POINTER);
  registers->valid = 0;
  registers_set(registers, REGISTER_PC, pc);
  registers_set(registers, REGISTER_SP, fp + 2 * word);
  registers_set(registers, REGISTER_FP, next_fp);
  walk->is_return = true;
  walk->is_sp_too_low = cpu.return_slot != REGISTER_PC;
  return true;
}

bool walk_recover_sp(struct walk *walk, struct rule rule) {
  uint64_t *values = walk->registers.values;
  walk->is_sp_too_low = rule.kind == RULE_UNKNOWN_JIT_FRAME;  // Its step finds the rule first.
  rule = rule_as_from_cfi(rule);
  if (rule.kind == RULE_FRAMELESS) rule.kind = RULE_FROM_SP;
  if (rule.kind != RULE_FROM_SP && rule.kind != RULE_GENERAL && rule.kind != RULE_SIGNAL_RETURN)
    return true;
  uint64_t sp = values[REGISTER_FP] - rule.fp_words * INT64_C(8) - rule.base_offset;
  if (rule.kind != RULE_FROM_SP || !rule.fp_words || rule.fp_words == RULE_FP_LOST ||
      sp < values[REGISTER_SP]) {
    return walk_stop(walk, STACK_NO_UNWIND_DATA);
  }
  values[REGISTER_SP] = sp;
  return true;
}

static bool step_link_register(struct walk *walk, struct rule rule) {
  struct registers *registers = &walk->registers;
  if (walk->is_return) return walk_stop(walk, STACK_BAD_UNWIND_DATA);
  registers->values[REGISTER_PC] = registers->values[cpu.return_slot] & cpu.code_address_mask;
  registers->values[REGISTER_SP] += rule.base_offset;
  registers->valid &=
      REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_FP);
  walk->is_return = true;
  return true;
}

static bool step_simple(struct walk *walk, struct rule rule) {
  return rule.kind == RULE_LINK_REGISTER
             ? step_link_register(walk, rule)
             : walk_step_by_rule(walk, rule, facts_of(walk)->word_bytes);
}

// To align a frame on x86, gcc may leave a gap and copy the return address to below it. Then one of
// the first words that the function pushed is the caller's stack pointer, just above the original.
static void skip_alignment_gap(struct walk *walk, uint64_t fp) {
  enum { MAX_PUSHES = 7, MAX_GAP_BYTES = 8192 };
  const struct stack_copy *stack = &walk->sample->stack;
  uint64_t *values = walk->registers.values, base, original;
  size_t word = facts_of(walk)->word_bytes;
  // Nothing points into a gap. A recursive caller has the same return address above its own frame.
  uint64_t max_gap = MIN(MAX_GAP_BYTES, values[REGISTER_FP] - values[REGISTER_SP]);
  for (size_t i = 1; i <= MAX_PUSHES && stack_read_word(stack, fp - i * word, word, &base); i++) {
    if (base - values[REGISTER_SP] <= max_gap &&
        stack_read_word(stack, base - word, word, &original) && original == values[REGISTER_PC]) {
      values[REGISTER_SP] = base;
      return;
    }
  }
}

static bool step_checked_frame_pointer(struct walk *walk) {
  uint64_t fp = walk->registers.values[REGISTER_FP];
  if (!walk_step_frame_pointer(walk))
    return walk->end == STACK_NO_FRAME_POINTER && walk_stop(walk, STACK_NO_UNWIND_DATA);
  if (cpu.return_slot == REGISTER_PC && !walk->view.module->jit) skip_alignment_gap(walk, fp);
  return is_after_call(walk) || walk_stop(walk, STACK_NO_UNWIND_DATA);
}

// On arm64, musl's entry points clear both registers and then jump, so their frame is gone.
static bool is_past_entry_point(const struct registers *registers) {
  return cpu.return_slot != REGISTER_PC && !registers->values[REGISTER_PC] &&
         registers_have(registers, REGISTER_FP) && !registers->values[REGISTER_FP];
}

static bool step_derived(struct walk *walk, struct rule rule) {
  if (step_simple(walk, rule_as_from_cfi(rule))) {
    if (is_past_entry_point(&walk->registers)) return walk_stop(walk, STACK_WHOLE);
    return is_after_call(walk) || walk_stop(walk, STACK_NO_UNWIND_DATA);
  }
  return walk->end == STACK_BAD_UNWIND_DATA && walk_stop(walk, STACK_NO_UNWIND_DATA);
}

static enum runtime_step offer_frame(struct walk *walk, bool is_interpreter) {
  enum runtime_step step = STEP_NOT_OURS;
  READERS_WITH (reader, walk->steppers, add_at_frame_pointer)
    step = step ?: reader->operations->add_at_frame_pointer(reader, walk, is_interpreter);
  return step;
}

// The frame pointer is that of the caller, which gets a marker unless its runtime can name it.
static bool step_over_unknown_caller(struct walk *walk) {
  enum runtime_step step = offer_frame(walk, false);
  if (step) return step == STEP_TAKEN && step_checked_frame_pointer(walk);
  return walk_add_frame(
             walk, source_function_marker(&walk->view.context->definitions, "[unknown caller]")) &&
         step_checked_frame_pointer(walk);
}

static bool may_be_return_address(struct walk *walk, uint64_t word) {
  uint64_t target;
  return walk_call_before(walk, word & cpu.code_address_mask, &target) != CALL_NONE;
}

// If the frame pointer is an outer function's, this one's return address lies below it, or is still
// in the link register. A word that is left over from an earlier call looks the same.
static bool may_skip_callers(struct walk *walk, uint64_t return_by_frame_pointer) {
  enum { MAX_SEARCH_BYTES = 16 * KIB };
  const uint64_t *values = walk->registers.values;
  uint64_t word = values[cpu.return_slot] & cpu.code_address_mask;
  size_t word_bytes = facts_of(walk)->word_bytes;
  if (values[REGISTER_FP] - values[REGISTER_SP] > MAX_SEARCH_BYTES ||
      (cpu.return_slot != REGISTER_PC && !walk->is_return && word != return_by_frame_pointer &&
       may_be_return_address(walk, word)))
    return true;
  for (uint64_t at = values[REGISTER_SP]; at < values[REGISTER_FP]; at += word_bytes) {
    if (!stack_read_word(&walk->sample->stack, at, word_bytes, &word) ||
        may_be_return_address(walk, word))
      return true;
  }
  return false;
}

static bool step_maybe_frame_pointer(struct walk *walk) {
  struct walk callee = *walk;
  if (!step_checked_frame_pointer(walk)) return false;
  if (!may_skip_callers(&callee, walk->registers.values[REGISTER_PC])) return true;
  *walk = callee;
  return step_over_unknown_caller(walk);
}

// An innermost function may have made no frame, and then the frame pointer is still its caller's.
static bool step_leaf(struct walk *walk, struct rule rule) {
  bool is_start_known = rule.kind == RULE_NO_FRAME;
  uint64_t pc = walk->registers.values[REGISTER_PC], sp = walk->registers.values[REGISTER_SP];
  uint64_t top = walk->registers.values[cpu.return_slot] & cpu.code_address_mask, start = 0;
  struct rule no_frame = cpu_rule_after_pushing(0, walk->sample->is_32_bit);
  if (cpu.return_slot == REGISTER_PC &&
      !stack_read_word(&walk->sample->stack, sp, facts_of(walk)->word_bytes, &top))
    return walk_stop_outside_copy(walk, sp);
  enum call_kind call = walk_call_before(walk, top, &start);
  if (call == CALL_NONE) {
    return is_start_known || rule.fp_words == RULE_FP_LOST ? walk_stop(walk, STACK_NO_UNWIND_DATA)
                                                           : step_maybe_frame_pointer(walk);
  }
  if (is_start_known) return step_simple(walk, no_frame);
  // The word may be left over from an earlier call, unless it called this very code.
  if (call != CALL_DIRECT || pc - start > MAX_LEAF_BYTES || start < walk->view.mapping->start) {
    return walk_stop(walk, STACK_NO_UNWIND_DATA);
  }
  enum prologue prologue = rule_finder_scan(&walk->view, start, pc);
  if (prologue == PROLOGUE_NONE) return step_simple(walk, no_frame);
  return prologue == PROLOGUE_FRAME_POINTER ? step_maybe_frame_pointer(walk)
                                            : walk_stop(walk, STACK_NO_UNWIND_DATA);
}

// A JIT's code may jump to a function with a frame made, which then has no return address.
static bool step_frameless(struct walk *walk, struct rule rule) {
  struct walk callee = *walk;
  rule.kind = rule.return_offset ? RULE_FROM_SP : RULE_LINK_REGISTER;
  if (step_simple(walk, rule) && is_after_call(walk)) return true;
  *walk = callee;
  return step_over_unknown_caller(walk);
}

// Just before and after its frame, a function has its return address in one of the top two words.
static bool step_maybe_frameless(struct walk *walk) {
  const uint64_t *values = walk->registers.values;
  uint64_t top = 0;
  stack_read(&walk->sample->stack, values[REGISTER_SP], &top);
  bool may_be = cpu.return_slot != REGISTER_PC || may_be_return_address(walk, top) ||
                top == values[REGISTER_FP];
  return may_be ? step_over_unknown_caller(walk) : step_checked_frame_pointer(walk);
}

// The frame pointer will do if nothing below it could be this function's own return address.
// Otherwise the code that follows may show where that is.
static bool step_unknown_jit_frame(struct walk *walk) {
  bool is_sp_too_low = walk->is_sp_too_low;
  walk->is_sp_too_low = false;
  struct walk callee = *walk;
  bool has_frame_pointer = step_checked_frame_pointer(walk);
  if (has_frame_pointer && !may_skip_callers(&callee, walk->registers.values[REGISTER_PC]))
    return true;
  enum stack_end end = walk->end;
  *walk = callee;
  struct rule rule = {0};
  if (!walk_has_time(walk)) return false;
  if (walk->view.context->uses_runtimes)
    rule = derived_rules_find_in_tail(walk->unwinder->tail_rules, &walk->view,
                                      walk->registers.values[REGISTER_PC]);
  if (rule.kind == RULE_FRAME_POINTER) return step_checked_frame_pointer(walk);
  if (rule.kind == RULE_FRAMELESS)
    return (!is_sp_too_low || walk_recover_sp(walk, rule)) && step_frameless(walk, rule);
  return has_frame_pointer ? step_over_unknown_caller(walk) : walk_stop(walk, end);
}

// Gives the present frame's address in its file's own terms.
static bool find_address(const struct walk *walk, uint64_t *address) {
  uint64_t pc = walk->registers.values[REGISTER_PC] - walk->is_return * cpu.call_bytes;
  return module_address_of(walk->view.module, module_offset_of(&walk->view, pc), address);
}

static bool has_cfi(const struct walk *walk, uint64_t *address) {
  return find_address(walk, address) && image_find_fde(walk->view.module->image, *address);
}

static bool step_general(struct walk *walk, struct rule rule) {
  uint64_t address;
  if (!has_cfi(walk, &address)) return step_simple(walk, rule);
  if (!walk_has_time(walk)) return false;
  struct general_step step = {&walk->sample->stack, .callee = &walk->registers,
                              cpu_of(walk->view.module->image->is_32_bit)};
  AUTO_FREE Dwarf_Frame *row = cfi_find_row(walk->view.module, address);
  enum step_result result = general_step_take(walk->unwinder->libunwind, row, &step);
  walk->lacked_register = result == STEP_NEEDS_REGISTER;
  if (result == STEP_OUTSIDE_COPY) return walk_stop_outside_copy(walk, step.failed_address);
  if (result != STEP_DONE ||
      (step.caller.values[REGISTER_SP] == walk->registers.values[REGISTER_SP] && walk->is_return)) {
    return walk_stop(walk, STACK_BAD_UNWIND_DATA);
  }
  walk->registers = step.caller;
  walk->is_return = !step.is_signal_frame;
  walk->is_past_signal |= step.is_signal_frame;
  return true;
}

static bool step_signal_return(struct walk *walk, struct rule rule) {
  uint64_t sp = walk->registers.values[REGISTER_SP];
  if (!cpu_restore_signal_context(&walk->sample->stack, rule, walk->sample->is_32_bit,
                                  &walk->registers))
    return walk_stop_outside_copy(walk, sp);
  walk->is_return = false;
  walk->is_past_signal = true;
  return true;
}

static bool step_by_runtime(struct walk *walk) {
  READERS_WITH (reader, walk->unwinder->readers, step_by_table)
    return reader->operations->step_by_table(walk);
  return walk_stop(walk, STACK_NO_UNWIND_DATA);
}

bool walk_step(struct walk *walk, struct rule rule) {
  switch ((enum rule_kind)rule.kind) {
    case RULE_FROM_SP:
    case RULE_FROM_FP:
    case RULE_LINK_REGISTER:
      return walk->keeps_all_registers ? step_general(walk, rule) : step_simple(walk, rule);
    case RULE_GENERAL:
      return step_general(walk, rule);
    case RULE_ROOT:
      return walk_stop(walk, STACK_WHOLE);
    case RULE_STEPPED:
      return true;
    case RULE_BY_RUNTIME:
      return step_by_runtime(walk);
    case RULE_DERIVED_FROM_SP:
    case RULE_DERIVED_FROM_FP:
    case RULE_DERIVED_LINK_REGISTER:
      return step_derived(walk, rule);
    case RULE_FRAME_POINTER:
      return step_checked_frame_pointer(walk);
    case RULE_INTERPRETER_FRAME:
      return offer_frame(walk, true) != STEP_ENDS_STACK && step_checked_frame_pointer(walk);
    case RULE_MAYBE_FRAME_POINTER:
      return step_maybe_frame_pointer(walk);
    case RULE_NO_FRAME:
    case RULE_UNKNOWN_LEAF:
      return step_leaf(walk, rule);
    case RULE_FRAMELESS:
      return step_frameless(walk, rule);
    case RULE_UNKNOWN_CALLER:
      return step_over_unknown_caller(walk);
    case RULE_MAYBE_FRAMELESS:
      return step_maybe_frameless(walk);
    case RULE_UNKNOWN_JIT_FRAME:
      return step_unknown_jit_frame(walk);
    case RULE_SIGNAL_RETURN:
      return step_signal_return(walk, rule);
    case RULE_NEW_THREAD:
      return walk->registers.values[cpu.result_slot]
                 ? step_simple(walk, cpu_rule_after_pushing(0, false))
                 : walk_stop(walk, STACK_WHOLE);
    case RULE_BAD_DATA:
      return walk_stop(walk, STACK_BAD_UNWIND_DATA);
    case RULE_UNREADABLE_FILE:
      return walk_stop(walk, STACK_UNREADABLE_FILE);
    default:
      return walk_stop(walk, STACK_NO_UNWIND_DATA);
  }
}

// A function that keeps a frame pointer mostly has a frame of a fixed size too. It has saved its
// caller's frame pointer there, so one such step is enough.
static bool step_without_frame_pointer(struct walk *walk) {
  uint64_t address;
  if (!find_address(walk, &address)) return walk_stop(walk, STACK_NO_UNWIND_DATA);
  if (!walk_has_time(walk)) return false;
  struct rule rule = derived_rules_find_from_sp(&walk->view, address);
  return rule.kind == RULE_DERIVED_FROM_SP ? step_derived(walk, rule)
                                           : walk_stop(walk, STACK_NO_UNWIND_DATA);
}

bool walk_step_checked(struct walk *walk, struct rule rule) {
  if (rule.kind == RULE_STEPPED) return true;
  if (rule_as_from_cfi(rule).kind == RULE_FROM_FP && !registers_have(&walk->registers, REGISTER_FP))
    return step_without_frame_pointer(walk);
  struct walk callee = *walk;
  if (!walk_step(walk, rule)) return false;
  if (!walk->is_return || is_after_call(walk)) return true;
  *walk = callee;
  uint64_t address;
  if (!has_cfi(walk, &address)) return walk_stop(walk, STACK_BAD_UNWIND_DATA);
  if (!walk_has_time(walk)) return false;
  struct rule derived = derived_rules_find(&walk->view, address).rule;
  return (rule_is_derived(derived) && step_derived(walk, derived)) ||
         walk_stop(walk, STACK_BAD_UNWIND_DATA);
}
