// All that the unwinder knows of the CPU. Each CPU implements it in one file, which for x86-64
// also covers 32-bit processes.
#pragma once

#include <stddef.h>

#include "src/profiling/arch/rule.h"
#include "src/profiling/arch/stack.h"

struct cpu_facts {
  uint16_t elf_machine;
  uint8_t word_bytes;
  uint8_t slot_count;
  uint64_t perf_registers;  // The mask that asks the kernel for what we need.
  uint8_t perf_register_count;
  uint64_t callee_saved;       // A mask of slots.
  uint64_t code_address_mask;  // Takes the signature off a return address.
  uint8_t call_bytes;          // Taken from a return address, this gives an address in the call.
  uint8_t result_slot;         // Where a system call leaves its result.
  uint8_t argument_slot;       // Where a function has its first argument.
  uint8_t return_slot;    // The link register, or REGISTER_PC if a call pushes its return address.
  uint8_t context_slot;   // Where a runtime may keep its state for the thread: r14, or x28.
  uint8_t bytecode_slot;  // Where an interpreter may keep its place: r15, or x28.
  uint8_t dwarf_numbers[REGISTER_SLOTS];  // By slot. libunwind uses the same numbers.
};

extern const struct cpu_facts cpu;

// For a 32-bit process, or null if we cannot unwind one. Its registers have the same slots, and it
// differs only in its machine, its words, and which registers there are.
extern const struct cpu_facts *const cpu_32_bit;

static inline const struct cpu_facts *cpu_of(bool is_32_bit) {
  return is_32_bit && cpu_32_bit ? cpu_32_bit : &cpu;
}

// The slot of a DWARF register, or -1.
static inline int cpu_slot_of(const struct cpu_facts *facts, uint64_t dwarf_number) {
  for (int slot = 0; slot < facts->slot_count; slot++) {
    if (facts->dwarf_numbers[slot] == dwarf_number) return slot;
  }
  return -1;
}

// Reads one word for each bit of `cpu.perf_registers`.
void cpu_read_perf_registers(const void *words, struct registers *registers);

// Loads the registers that the kernel saved for a signal handler, which has just returned. The rule
// is a RULE_SIGNAL_RETURN.
bool cpu_restore_signal_context(const struct stack_copy *stack, struct rule rule, bool is_32_bit,
                                struct registers *registers);

// The rule for a function that has pushed so many bytes since it was called.
struct rule cpu_rule_after_pushing(uint32_t bytes, bool is_32_bit);

// The rest reads machine code, where there is no CFI.
enum { CODE_WINDOW_SIDE = 16 };

// The bytes on both sides of an address. Those that could not be read are zero.
struct code_window {
  uint8_t bytes[2 * CODE_WINDOW_SIDE];
  bool is_32_bit;
};

enum call_kind { CALL_NONE, CALL_INDIRECT, CALL_DIRECT };

// What comes just before the address. A direct call gives the distance to its target.
enum call_kind cpu_call_before(const struct code_window *code, int64_t *distance);
bool cpu_is_after_exec(const struct code_window *code);

// As the code at a process's entry point does first.
bool cpu_clears_frame_pointer(const struct code_window *code);

// Recognizes a landing: the code that a signal handler returns to, or the first function of a fiber
// or a thread. Most landings are returned to although they made no call.
bool cpu_rule_for_landing(const struct code_window *code, struct rule *rule);
// Recognizes running code that shows where the return address is: stubs, prologues and returns.
bool cpu_rule_for_instruction(const struct code_window *code, struct rule *rule);

enum prologue { PROLOGUE_NONE, PROLOGUE_FRAME_POINTER, PROLOGUE_OTHER };

// What the first bytes of a function have done to the stack.
enum prologue cpu_scan_prologue(const uint8_t *code, size_t size, bool is_32_bit);
