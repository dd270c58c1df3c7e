// What a function has done to the stack when it is about to run one instruction, and how running
// the instruction changes that. Distances are in bytes, down from the frame's base, which is the
// caller's stack pointer.
#pragma once

#include "src/profiling/arch/rule.h"
#include "src/profiling/disassembly/instruction.h"

enum shape_kind {
  SHAPE_UNKNOWN,
  SHAPE_BY_SP,       // The stack pointer is `depth` below the base.
  SHAPE_BY_FP,       // The frame pointer points at its own saved value. The stack pointer may vary.
  SHAPE_IMPOSSIBLE,  // No function that keeps to the calling convention gets here.
};

enum { SHAPE_IN_REGISTER = 0 };

struct frame_shape {
  enum shape_kind kind;
  int32_t depth;
  int32_t saved[KEPT_COUNT];  // Where the caller's value is, or SHAPE_IN_REGISTER.
};

// The shape at a function's first instruction, and at its return.
struct frame_shape frame_shape_at_entry(enum instruction_set set);

// The shape after an instruction, from the one before it; and the reverse.
struct frame_shape frame_shape_after(struct frame_shape before, const struct instruction *run);
struct frame_shape frame_shape_before(struct frame_shape after, const struct instruction *run);

static inline bool frame_shape_is_known(struct frame_shape shape) {
  return shape.kind == SHAPE_BY_SP || shape.kind == SHAPE_BY_FP;
}

// Whether both known shapes can be true at once.
bool frame_shapes_agree(struct frame_shape one, struct frame_shape other);

// A rule of a RULE_DERIVED kind, or RULE_NO_DATA if the shape fits in none.
struct rule frame_shape_rule(struct frame_shape shape, enum instruction_set set);
