// Steps between a goroutine's stack and the system stack. frame_kinds.h lists the places.
#include "src/profiling/modules/source_function.h"
#include "src/profiling/runtimes/go/frame_kinds.h"
#include "src/profiling/unwind/walk.h"

// What a walk remembers, in its `runtime_words`.
enum {
  PARKED_PC,  // Where the goroutine goes on, once the walk has left it at a callback.
  PARKED_SP,
  SYSTEM_SP,  // About where the system stack goes on, once the walk has left it.
  IS_IN_SCHEDULER,
};

static const uint64_t word_bytes = sizeof(uint64_t);

static bool has_link_register(void) { return cpu.return_slot != REGISTER_PC; }

// What one of the image's tables has for an address of the process. It moves the walk's view.
static const void *find_at(struct walk *walk, enum image_part part, uint64_t pc,
                           uint64_t *address) {
  return walk_enter(walk, pc) &&
                 module_address_of(walk->view.module, module_offset_of(&walk->view, pc), address)
             ? image_find(walk->view.module->image, part, *address)
             : NULL;
}

static const struct frame_size *find_row(const struct walk *walk, uint64_t pc) {
  struct walk other = {walk->unwinder, .view = walk->view};
  uint64_t address;
  return find_at(&other, IMAGE_FRAME_SIZES, pc, &address);
}

// Whether the instruction before the address calls a function of that kind.
static bool follows_call_of(struct walk *walk, uint64_t pc, uint32_t kind) {
  uint64_t target;
  const struct frame_size *row =
      walk_call_before(walk, pc, &target) == CALL_DIRECT ? find_row(walk, target) : NULL;
  return row && row->kind == kind;
}

// Steps as if the frame's stack pointer were this one, if that leads to a call of its function.
static bool step_if_called(struct walk *walk, const struct frame_size *row, uint64_t sp) {
  struct walk caller = *walk;
  uint64_t inside = walk->registers.values[REGISTER_PC] - walk->is_return, address, target;
  const struct symbol *function = find_at(&caller, IMAGE_SYMBOLS, inside, &address);
  caller.registers.values[REGISTER_SP] = sp;
  caller.keeps_all_registers = false;
  if (!function || !walk_step(&caller, cpu_rule_after_pushing(row->pushed_bytes, false)) ||
      walk_call_before(walk, caller.registers.values[REGISTER_PC], &target) != CALL_DIRECT ||
      target != inside - (address - function->start))
    return false;
  walk->registers = caller.registers;
  walk->is_return = true;
  return true;
}

static void move_to(struct walk *walk, uint64_t pc, uint64_t sp) {
  walk->registers = (struct registers){0};
  registers_set(&walk->registers, REGISTER_PC, pc);
  registers_set(&walk->registers, REGISTER_SP, sp);
}

static bool step_by_size(struct walk *walk, const struct frame_size *row) {
  struct rule rule = cpu_rule_after_pushing(row->pushed_bytes, false);
  return rule.kind == RULE_FROM_SP ? walk_step_by_rule(walk, rule, word_bytes)
                                   : walk_step(walk, rule);
}

// Moves the registers to where the goroutine stands. False if the sample does not say.
static bool move_to_goroutine(struct walk *walk, uint64_t system_sp) {
  const struct scattered_stack *stack = walk->sample->stack.scattered;
  uint64_t *words = walk->runtime_words;
  words[SYSTEM_SP] = system_sp;
  if (words[PARKED_PC]) {
    move_to(walk, words[PARKED_PC], words[PARKED_SP]);
  } else if (stack && stack->parked_pc) {
    move_to(walk, stack->parked_pc, stack->ranges[1].start);
    if (has_link_register()) registers_set(&walk->registers, cpu.return_slot, stack->parked_link);
  } else {
    return false;
  }
  return true;
}

// A goroutine that stands anywhere but in GO_PARKED has moved on, or never held the callers.
static bool step_out_of_parked(struct walk *walk) {
  const struct frame_size *row = find_row(walk, walk->registers.values[REGISTER_PC]);
  walk->is_return = true;
  return row && row->kind == GO_PARKED ? step_by_size(walk, row)
                                       : walk_stop(walk, STACK_PARKED_CALLERS);
}

static bool step_to_goroutine(struct walk *walk, uint64_t system_sp) {
  return move_to_goroutine(walk, system_sp) ? step_out_of_parked(walk)
                                            : walk_stop(walk, STACK_PARKED_CALLERS);
}

// The note has the `g` that was parked. If that is zero, the word beside it is the stack pointer.
static bool step_from_call_to_c(struct walk *walk, const struct frame_size *row) {
  const struct stack_copy *stack = &walk->sample->stack;
  uint64_t sp = walk->registers.values[REGISTER_SP], goroutine, old_sp;
  bool is_wide = row->kind == GO_WIDE_CALL_TO_C;
  uint64_t note = sp + (is_wide ? 40 : 0), to_goroutine = has_link_register() ? 0 : word_bytes;
  if (!stack_read(stack, note + to_goroutine, &goroutine) ||
      !stack_read(stack, note + word_bytes - to_goroutine, &old_sp))
    return walk_stop_outside_copy(walk, note + word_bytes);
  if (goroutine) return step_to_goroutine(walk, sp + (is_wide ? 64 : 16));
  return (old_sp > sp && step_if_called(walk, row, old_sp)) ||
         walk_stop(walk, STACK_PARKED_CALLERS);
}

// The function that asked for more stack has made no frame yet, so it counts as running.
static bool step_from_growth(struct walk *walk) {
  if (walk->runtime_words[IS_IN_SCHEDULER]) return walk_stop(walk, STACK_WHOLE);
  if (!move_to_goroutine(walk, walk->registers.values[REGISTER_SP]) ||
      !follows_call_of(walk, walk->registers.values[REGISTER_PC], GO_GROWTH))
    return walk_stop(walk, STACK_PARKED_CALLERS);
  walk->registers.values[REGISTER_PC] -= cpu.call_bytes;
  walk->is_return = false;
  return true;
}

// The frame on the system stack lies where Go's own frames began there, which alignment may hide.
// Without it, a marker stands for the frames of C.
static bool step_from_callback(struct walk *walk, const struct frame_size *row) {
  enum { MAX_PADDING_BYTES = 32 };
  const struct scattered_stack *stack = walk->sample->stack.scattered;
  uint64_t *words = walk->runtime_words, alignment = has_link_register() ? 16 : word_bytes;
  uint64_t first = words[SYSTEM_SP] ?: stack ? stack->ranges[1].start : 0;
  struct walk on_goroutine = *walk;
  bool has_goroutine = step_by_size(&on_goroutine, row);
  for (uint64_t sp = first; has_goroutine && first && sp <= first + MAX_PADDING_BYTES;
       sp += alignment) {
    if (!step_if_called(walk, row, sp)) continue;
    words[PARKED_PC] = on_goroutine.registers.values[REGISTER_PC];
    words[PARKED_SP] = on_goroutine.registers.values[REGISTER_SP];
    return true;
  }
  *walk = on_goroutine;
  return has_goroutine && step_out_of_parked(walk) &&
         walk_add_frame(
             walk, source_function_marker(&walk->view.context->definitions, "[unknown caller]"));
}

// The frame pointer is saved at the top of a frame on x86-64, and below its bottom on arm64.
static bool step_by_frame_pointer(struct walk *walk, const struct frame_size *row) {
  uint64_t sp = walk->registers.values[REGISTER_FP] + word_bytes;
  if (!has_link_register()) sp -= row->pushed_bytes;
  walk->runtime_words[SYSTEM_SP] = walk->registers.values[REGISTER_SP] + 16;
  return (row->pushed_bytes && step_if_called(walk, row, sp)) ||
         walk_stop(walk, STACK_PARKED_CALLERS);
}

static bool step_to_c(struct walk *walk, const struct frame_size *row) {
  int64_t base = row->pushed_bytes + (has_link_register() ? 0 : word_bytes);
  struct rule rule = {
      .kind = RULE_FROM_SP, .base_offset = base, .return_offset = -8, .fp_words = -2};
  if (walk->is_return) return walk_step_by_rule(walk, rule, word_bytes);
  return has_link_register() && row->pushed_bytes ? walk_stop(walk, STACK_NO_UNWIND_DATA)
                                                  : step_by_size(walk, row);
}

// A running function that switches stacks may be on either. One that is in a call to C or to the
// vDSO has switched, and a callback has not while it finds a goroutine for a thread of C.
static bool step_from_switch(struct walk *walk, const struct frame_size *row) {
  uint64_t sp = walk->registers.values[REGISTER_SP];
  if ((!walk->is_return || row->kind == GO_CALLBACK) && step_if_called(walk, row, sp)) return true;
  if (row->kind == GO_MOVES_SP) return step_by_frame_pointer(walk, row);
  if (!walk->is_return) return walk_stop(walk, STACK_PARKED_CALLERS);
  if (row->kind == GO_SWITCH) return step_to_goroutine(walk, sp);
  if (row->kind == GO_GROWTH) return step_from_growth(walk);
  return row->kind == GO_CALLBACK ? step_from_callback(walk, row) : step_from_call_to_c(walk, row);
}

static bool step_by_table(struct walk *walk) {
  const struct frame_size *row =
      find_row(walk, walk->registers.values[REGISTER_PC] - walk->is_return * cpu.call_bytes);
  if (!row) return walk_stop(walk, STACK_NO_UNWIND_DATA);
  walk->runtime_words[IS_IN_SCHEDULER] |= row->kind == GO_SCHEDULER;
  if (row->kind == GO_SCHEDULER || row->kind == GO_PARKED) return step_by_size(walk, row);
  return row->kind == GO_CALLED_BY_C ? step_to_c(walk, row) : step_from_switch(walk, row);
}

const struct reader_operations go_reader = {
    .bytes = sizeof(struct runtime_reader),
    .step_by_table = step_by_table,
};
