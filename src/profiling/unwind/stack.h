// What a sample copied of a thread: its registers, and its stack from the stack pointer up.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// The slots that every CPU has. cpu.h assigns the rest.
enum { REGISTER_PC, REGISTER_SP, REGISTER_FP, REGISTER_SLOTS = 17 };

#define REGISTER_BIT(slot) (UINT64_C(1) << (slot))

struct registers {
  uint64_t valid;
  uint64_t values[REGISTER_SLOTS];
};

static inline void registers_set(struct registers *registers, int slot, uint64_t value) {
  registers->values[slot] = value;
  registers->valid |= REGISTER_BIT(slot);
}

static inline bool registers_have(const struct registers *registers, int slot) {
  return slot >= 0 && (registers->valid & REGISTER_BIT(slot));
}

struct stack_copy {
  const uint8_t *bytes;
  uint64_t start;
  uint64_t size;
};

// A word has 8 bytes, or 4 in a 32-bit process.
static inline bool stack_read_word(const struct stack_copy *stack, uint64_t address, size_t bytes,
                                   uint64_t *word) {
  uint64_t offset = address - stack->start, value = 0;
  if (offset >= stack->size || stack->size - offset < bytes) return false;
  if (bytes == sizeof value) {
    memcpy(&value, stack->bytes + offset, sizeof value);
  } else {
    memcpy(&value, stack->bytes + offset, sizeof(uint32_t));
  }
  *word = value;
  return true;
}

static inline bool stack_read(const struct stack_copy *stack, uint64_t address, uint64_t *word) {
  return stack_read_word(stack, address, sizeof *word, word);
}

// How a stack ends at its outer side. docs/stacks.md explains each to users.
enum stack_end {
  STACK_WHOLE,
  STACK_TRUNCATED,
  STACK_NOT_RESIDENT,
  STACK_IN_EXEC,
  STACK_IN_EXIT,
  STACK_ON_SIGNAL_STACK,
  STACK_NO_MAPPING,
  STACK_LOST_MAPPINGS,
  STACK_NO_UNWIND_DATA,
  STACK_BAD_UNWIND_DATA,
  STACK_UNREADABLE_FILE,
  STACK_NO_FRAME_POINTER,
  STACK_32_BIT,
  STACK_OUT_OF_MEMORY,
  STACK_BLOCKED_EARLIER,
  STACK_END_COUNT,
};
