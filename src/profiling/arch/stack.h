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

struct stack_piece {
  const uint8_t *bytes;
  uint64_t start;
  uint64_t size;
};

// Addresses of which each page was copied, if it was resident.
struct stack_range {
  uint64_t start;
  uint64_t end;
  bool is_cut;  // Whether the stack may go on.
};

// A copy that has gaps, lies in several places, or is of two stacks.
struct scattered_stack {
  // The sampled stack. Then, or else zeros, the one that a signal interrupted or a runtime parked.
  struct stack_range ranges[2];
  uint64_t parked_pc;    // Where the second stack stands if it is parked, or zero.
  uint64_t parked_link;  // Its link register, on a CPU that has one.
  bool is_end_guessed;   // Whether the source could not tell where the last range ends.
  uint32_t first_run;    // So many pieces are in ascending order, and then the rest are.
  uint32_t piece_count;
  struct stack_piece pieces[];
};

struct stack_copy {
  // From the stack pointer, as far as the copy is in one piece:
  const uint8_t *bytes;
  uint64_t start;
  uint64_t size;
  const struct scattered_stack *scattered;  // The whole copy, or null if that is all of it.
};

static inline size_t scattered_stack_bytes(size_t piece_count) {
  return sizeof(struct scattered_stack) + piece_count * sizeof(struct stack_piece);
}
struct stack_copy scattered_stack_as_copy(const struct scattered_stack *stack);
// Null unless one piece has so many bytes at the address.
const uint8_t *scattered_stack_find(const struct scattered_stack *stack, uint64_t address,
                                    size_t bytes);

// A word has 8 bytes, or 4 in a 32-bit process.
static inline bool stack_read_word(const struct stack_copy *stack, uint64_t address, size_t bytes,
                                   uint64_t *word) {
  uint64_t offset = address - stack->start, value = 0;
  const uint8_t *place;
  if (__builtin_expect(offset < stack->size && stack->size - offset >= bytes, true)) {
    place = stack->bytes + offset;
  } else if (!stack->scattered ||
             !(place = scattered_stack_find(stack->scattered, address, bytes))) {
    return false;
  }
  if (bytes == sizeof value) {
    memcpy(&value, place, sizeof value);
  } else {
    memcpy(&value, place, sizeof(uint32_t));
  }
  *word = value;
  return true;
}

static inline bool stack_read(const struct stack_copy *stack, uint64_t address, uint64_t *word) {
  return stack_read_word(stack, address, sizeof *word, word);
}

// How a stack ends at its outer side. docs/reference/stacks.md explains each to users.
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
  STACK_BLOCKED,
  STACK_REFUSED,
  STACK_MISSED,
  STACK_CODE_GONE,       // A runtime has freed the code. Its reader supplies the marker.
  STACK_PARKED_CALLERS,  // The callers are in a runtime's heap, or on a stack that was not copied.
  STACK_END_COUNT,
};
