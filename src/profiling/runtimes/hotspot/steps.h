// How to get from a frame in HotSpot's generated code to its caller. Each CPU implements this in
// one file, which knows the few instructions with which the VM makes and removes frames.
#pragma once

#include "src/profiling/runtimes/hotspot/jvm.h"

// A register plus an offset, or the word of the stack at that address.
struct step_source {
  int32_t offset;
  uint8_t slot;
  bool is_on_stack;
};

struct step {
  struct step_source pc, sp, fp;
};

// Which frames a step adds to the stack.
enum step_frame {
  SHOWS_SITE,         // The frames that the site lists.
  SHOWS_INTERPRETED,  // The method in the interpreter's frame.
  SHOWS_ENTERED,      // The method that the interpreter is making a frame for.
  SHOWS_NOTHING,
};

enum { MAX_CHOICES = 3 };

// The first choice that leads to a return address is taken.
struct steps {
  uint8_t count;
  bool needs_call_into_code;  // Whether that address must follow a call into this piece of code.
  struct choice {
    struct step step;
    enum step_frame shows;
  } choices[MAX_CHOICES];
};

static inline struct step_source step_register(int slot, int64_t offset) {
  return (struct step_source){(int32_t)offset, slot, false};
}

static inline struct step_source step_stack(int slot, int64_t offset) {
  return (struct step_source){(int32_t)offset, slot, true};
}

// For a frame that has the return address at its top, and the caller's frame pointer below that.
static inline struct step step_by_size(int slot, int64_t bytes) {
  return (struct step){step_stack(slot, bytes - 8), step_register(slot, bytes),
                       step_stack(slot, bytes - 16)};
}

// The interpreter moves its caller's stack pointer, and keeps the true one.
static inline struct step step_from_interpreter(void) {
  return (struct step){step_stack(REGISTER_FP, 8), step_stack(REGISTER_FP, -8),
                       step_stack(REGISTER_FP, 0)};
}

static inline void steps_add(struct steps *steps, struct step step, enum step_frame shows) {
  steps->choices[steps->count++] = (struct choice){step, shows};
}

// In the interpreter: where its frame has these, from the frame pointer, and its registers' slots.
struct interpreter_facts {
  int32_t method_offset, bytecode_offset;
  int bytecode_slot, method_slot;  // Negative if a sample lacks that register.
};

extern const struct interpreter_facts interpreter_facts;

// What the functions below need of a piece of code.
struct step_code {
  struct remote_memory *memory;
  uint64_t start, end;
  uint64_t entry;  // Of a compiled method: where its frame begins to be made.
  uint32_t frame_bytes;
};

// The steps from running code. Code that is in a call always has its whole frame.
struct steps steps_in_interpreter(const struct step_code *code, bool is_method_entry, uint64_t pc);
// Sets `is_whole` unless the frame is being made or removed.
struct step steps_in_method(const struct step_code *code, uint64_t pc, bool *is_whole);
struct steps steps_in_adapter(const struct step_code *code, uint64_t pc);
struct step steps_with_no_frame(void);

// Whether an address follows a call. A direct call sets `target`.
bool steps_find_call(struct remote_memory *memory, uint64_t pc, uint64_t *target);
