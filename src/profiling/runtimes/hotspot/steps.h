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
  bool
      is_jump;  // Whether `pc` is where the caller goes on after an exception, and follows no call.
};

// Which frames a step adds to the stack.
enum step_frame {
  SHOWS_SITE,         // The frames that the site lists.
  SHOWS_INTERPRETED,  // The method in the interpreter's frame.
  SHOWS_ENTERED,      // The method that the interpreter is making a frame for.
  SHOWS_NOTHING,
};

enum { MAX_CHOICES = 4 };

// The first choice that leads to a return address is taken.
struct steps {
  uint8_t count;
  bool may_have_native_caller;
  struct choice {
    struct step step;
    enum step_frame shows;
    bool is_guess;  // If so, that address must follow a call into this piece of code.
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
  return (struct step){
      .pc = step_stack(slot, bytes - 8), step_register(slot, bytes), step_stack(slot, bytes - 16)};
}

// The interpreter moves its caller's stack pointer, and keeps the true one.
static inline struct step step_from_interpreter(void) {
  return (struct step){
      .pc = step_stack(REGISTER_FP, 8), step_stack(REGISTER_FP, -8), step_stack(REGISTER_FP, 0)};
}

static inline void steps_add(struct steps *steps, struct step step, enum step_frame shows) {
  steps->choices[steps->count++] = (struct choice){step, .shows = shows};
}

static inline void steps_add_guess(struct steps *steps, struct step step) {
  steps->choices[steps->count++] = (struct choice){step, SHOWS_SITE, true};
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

struct method_step {
  struct step step;
  bool is_whole;        // False while the frame is being made or removed.
  uint64_t resumes_at;  // Where a slow path that lies after the method's body goes on, or zero.
};

// The steps from code that is running, or in a call that is no safepoint.
struct steps steps_in_interpreter(const struct step_code *code, bool is_method_entry, uint64_t pc);
struct method_step steps_in_method(const struct step_code *code, uint64_t pc, bool is_return);
// False if its instructions do not tell. `throws` is for a stub that passes on an exception.
bool steps_find_in_stub(const struct step_code *code, uint64_t pc, bool throws, struct step *step);
struct steps steps_in_adapter(const struct step_code *code, uint64_t pc);
struct step steps_with_no_frame(void);

// Whether an address follows a call. A direct call sets `target`.
bool steps_find_call(struct remote_memory *memory, uint64_t pc, uint64_t *target);
