// The state of one walk up a stack, shared by the files that step it.
#pragma once

#include "src/profiling/arch/cpu.h"
#include "src/profiling/unwind/unwinder.h"

struct walk {
  struct unwinder *unwinder;
  const struct stack_sample *sample;
  struct unwound *result;
  struct runtime_reader *steppers;  // The unwinder's readers, if they may take steps.
  struct module_view view;          // Of the present frame.
  // A stack mostly goes back and forth between two mappings, and a runtime's has one return address
  // many times.
  struct visited_mapping {
    const struct mapping *mapping;
    struct module *module;
  } visited[2];
  uint64_t true_return;
  struct registers registers;
  bool is_return;  // Whether the frame is in a call, and was not interrupted.
  // The fast path keeps three registers and trusts CFI. A failed walk is repeated with these set.
  bool keeps_all_registers;
  bool checks_calls;
  bool lacked_register;  // Whether a step has failed for a register that the fast path drops.
  bool is_past_signal;
  bool is_sp_too_low;  // After a step by a frame pointer that does not lie at the top of its frame.
  uint64_t runtime_words[4];  // For a reader's `step_by_table`. They start as zeros.
  // For walk_has_time:
  uint32_t slow_steps;
  uint32_t first_derivation;
  uint64_t deadline_ns;  // On the thread's CPU clock.
  enum stack_end end;
};

// Points the view at the code that holds the address. On failure it sets `end`.
bool walk_enter(struct walk *walk, uint64_t pc);

// Adds a frame at the present stack pointer, or sets `end`, as it does for a location of zero.
bool walk_add_frame(struct walk *walk, uint32_t location);

// For each step that a program can make slow, by its CFI or its names. False, with `end` set, if
// time has run out.
bool walk_has_time(struct walk *walk);
// Sets `end` for a read outside the copy, and returns false.
bool walk_stop_outside_copy(struct walk *walk, uint64_t address);

// What comes before a return address. A direct call gives its target. CALL_INDIRECT also stands for
// code that we cannot read, and for a landing.
enum call_kind walk_call_before(struct walk *walk, uint64_t pc, uint64_t *target);

// For a word that may be a return address. Code that was moved out of a file counts as the file's,
// which the address space alone does not show.
bool walk_is_in_file(struct walk *walk, uint64_t word);
// What comes before it, if it lies in a file of that runtime. Then `view` shows the file.
enum call_kind walk_call_in_runtime(struct walk *walk, uint64_t word, uint32_t runtime,
                                    struct module_view *view);

// Each moves the registers to the caller, or sets `end` and returns false.
bool walk_step(struct walk *walk, struct rule rule);
// The same, and the step must lead to an address after a call. Hand-written assembly often has CFI
// that forgets a push, so if it does not, a rule is derived from the function's instructions.
bool walk_step_checked(struct walk *walk, struct rule rule);
bool walk_step_frame_pointer(struct walk *walk);

// Works out the stack pointer of a frame from its frame pointer, or sets `end`.
bool walk_recover_sp(struct walk *walk, struct rule rule);

static inline bool walk_stop(struct walk *walk, enum stack_end end) {
  walk->end = end;
  return false;
}

// The step for RULE_FROM_SP and RULE_FROM_FP. The size of a word is a constant on the fast path.
static inline __attribute__((always_inline)) bool walk_step_by_rule(struct walk *walk,
                                                                    struct rule rule,
                                                                    int64_t word_bytes) {
  struct registers *registers = &walk->registers;
  const struct stack_copy *stack = &walk->sample->stack;
  uint64_t sp = registers->values[REGISTER_SP],
           fp_bit = registers->valid & REGISTER_BIT(REGISTER_FP);
  if (UNLIKELY(rule.kind == RULE_FROM_FP && !fp_bit)) return walk_stop(walk, STACK_BAD_UNWIND_DATA);
  uint64_t base =
      (rule.kind == RULE_FROM_FP ? registers->values[REGISTER_FP] : sp) + rule.base_offset;
  if (UNLIKELY(base <= sp)) return walk_stop(walk, STACK_BAD_UNWIND_DATA);
  if (UNLIKELY(!stack_read_word(stack, base + rule.return_offset, word_bytes,
                                &registers->values[REGISTER_PC]))) {
    return walk_stop_outside_copy(walk, base + rule.return_offset);
  }
  uint64_t saved_fp = base + rule.fp_words * word_bytes;
  if (UNLIKELY(rule.fp_words == RULE_FP_LOST)) {
    fp_bit = 0;
  } else if (rule.fp_words && saved_fp >= sp) {  // Below that, an epilogue has popped it.
    fp_bit = (uint64_t)stack_read_word(stack, saved_fp, word_bytes, &registers->values[REGISTER_FP])
             << REGISTER_FP;
  }
  registers->values[REGISTER_PC] &= cpu.code_address_mask;
  registers->values[REGISTER_SP] = base;
  registers->valid = REGISTER_BIT(REGISTER_PC) | REGISTER_BIT(REGISTER_SP) | fp_bit;
  walk->is_return = true;
  return true;
}
