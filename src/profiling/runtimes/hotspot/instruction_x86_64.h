// The length of an instruction of HotSpot's, and its effect on the stack and on the flow. This is
// asked for each new address that is sampled, which is too often for the helper's disassembler.
#pragma once

#include <stdint.h>

enum instruction_effect {
  EFFECT_NONE,
  EFFECT_MOVES_SP,  // By `amount`, as do the next two.
  EFFECT_POPS,
  EFFECT_POPS_FP,
  EFFECT_ALIGNS_SP,
  EFFECT_LOSES_SP,
  EFFECT_SAVES_FP,  // At `amount` from the stack pointer.
  EFFECT_SETS_FP,   // To the stack pointer.
  EFFECT_SETS_SP,   // To the frame pointer.
  EFFECT_LEAVES,    // The same, and then it pops the frame pointer.
  EFFECT_CALLS,
  EFFECT_BRANCHES,  // By `amount` from its end, as does the next.
  EFFECT_JUMPS,
  EFFECT_JUMPS_INDIRECTLY,
  EFFECT_RETURNS,
  EFFECT_UNKNOWN,  // Also for a trap.
};

struct jvm_instruction {
  enum instruction_effect effect;
  uint8_t bytes;
  int64_t amount;
};

enum { INSTRUCTION_WINDOW_BYTES = 32 };

struct jvm_instruction jvm_instruction_decode(const uint8_t code[INSTRUCTION_WINDOW_BYTES]);
