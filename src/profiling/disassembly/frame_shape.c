#include "src/profiling/disassembly/frame_shape.h"

static const struct frame_shape unknown = {.kind = SHAPE_UNKNOWN};
static const struct frame_shape impossible = {.kind = SHAPE_IMPOSSIBLE};

static int32_t word_bytes(enum instruction_set set) { return set == SET_I386 ? 4 : 8; }

// On x86 the call itself saves the return address, in the frame's first word.
struct frame_shape frame_shape_at_entry(enum instruction_set set) {
  int32_t pushed = set == SET_ARM64 ? 0 : word_bytes(set);
  return (struct frame_shape){SHAPE_BY_SP, pushed, .saved[KEPT_LINK] = pushed};
}

// A distance that is out of range becomes -1, which no shape may keep.
static int32_t distance(int64_t bytes) {
  return bytes < 0 || bytes > RULE_MAX_BASE_OFFSET ? -1 : (int32_t)bytes;
}

// What is saved lies inside the frame: a signal may overwrite what is below it.
static struct frame_shape checked(struct frame_shape shape) {
  for (int kept = 0; kept < KEPT_COUNT; kept++) {
    if (shape.saved[kept] < 0 || (shape.kind == SHAPE_BY_SP && shape.saved[kept] > shape.depth))
      return impossible;
  }
  return shape;
}

// The first part of a step forward, which may tell where the stack pointer is again.
static struct frame_shape find_sp(struct frame_shape shape, const struct instruction *run) {
  if (shape.kind != SHAPE_BY_FP) return run->sets_sp_from_fp ? unknown : shape;
  enum register_use use = run->kept[KEPT_FP].use;
  if (use == USE_OVERWRITE || use == USE_POINT_AT_STACK) return unknown;
  // The stack pointer is not needed while the frame pointer lasts, and may change again.
  if (use != USE_LOAD) return shape;
  shape.kind = SHAPE_BY_SP;
  shape.depth = distance((int64_t)shape.saved[KEPT_FP] + run->kept[KEPT_FP].offset);
  return shape;
}

struct frame_shape frame_shape_after(struct frame_shape before, const struct instruction *run) {
  struct frame_shape shape = find_sp(before, run);
  if (shape.kind != SHAPE_BY_SP) return shape;
  if (run->loses_sp) return unknown;
  for (int kept = 0; kept < KEPT_COUNT; kept++) {
    enum register_use use = run->kept[kept].use;
    int32_t place = distance((int64_t)shape.depth - run->kept[kept].offset);
    if (shape.saved[kept] == SHAPE_IN_REGISTER) {
      if (use == USE_STORE) shape.saved[kept] = place;
      if (use != USE_STORE && use != USE_NONE) return impossible;
    } else if (place == shape.saved[kept]) {
      if (use == USE_LOAD) shape.saved[kept] = SHAPE_IN_REGISTER;
      if (use == USE_POINT_AT_STACK && kept == KEPT_FP) shape.kind = SHAPE_BY_FP;
    }
  }
  shape.depth = shape.kind == SHAPE_BY_FP ? 0 : distance((int64_t)shape.depth - run->sp_change);
  return checked(shape);
}

// A step back over the instruction that made the frame pointer tells where the stack pointer was.
static struct frame_shape before_by_fp(struct frame_shape shape, const struct instruction *run) {
  enum register_use use = run->kept[KEPT_FP].use;
  if (use == USE_LOAD || use == USE_OVERWRITE) return unknown;
  if (use != USE_POINT_AT_STACK) return shape;
  shape.kind = SHAPE_BY_SP;
  shape.depth = distance((int64_t)shape.saved[KEPT_FP] + run->kept[KEPT_FP].offset);
  return checked(shape);
}

struct frame_shape frame_shape_before(struct frame_shape after, const struct instruction *run) {
  if (after.kind == SHAPE_BY_FP) return before_by_fp(after, run);
  // With no frame pointer, such a function has its base in a register that we do not follow.
  if (run->loses_sp) return impossible;
  struct frame_shape shape = after;
  shape.depth = distance((int64_t)after.depth + run->sp_change);
  for (int kept = 0; kept < KEPT_COUNT; kept++) {
    enum register_use use = run->kept[kept].use;
    int32_t place = distance((int64_t)shape.depth - run->kept[kept].offset);
    if (shape.saved[kept] == SHAPE_IN_REGISTER) {
      if (use == USE_LOAD) shape.saved[kept] = place ?: -1;
      if (use == USE_OVERWRITE || use == USE_POINT_AT_STACK) return impossible;
    } else if (use == USE_STORE && place == shape.saved[kept]) {
      shape.saved[kept] = SHAPE_IN_REGISTER;
    }
  }
  shape = checked(shape);
  if (!run->sets_sp_from_fp || shape.kind != SHAPE_BY_SP) return shape;
  if (!shape.saved[KEPT_FP] || (int64_t)shape.depth + run->sp_from_fp != shape.saved[KEPT_FP])
    return unknown;
  shape.kind = SHAPE_BY_FP;
  shape.depth = 0;
  return shape;
}

bool frame_shapes_agree(struct frame_shape one, struct frame_shape other) {
  return (one.kind != other.kind || one.depth == other.depth) &&
         one.saved[KEPT_FP] == other.saved[KEPT_FP] &&
         one.saved[KEPT_LINK] == other.saved[KEPT_LINK];
}

struct rule frame_shape_rule(struct frame_shape shape, enum instruction_set set) {
  int32_t fp = shape.saved[KEPT_FP], link = shape.saved[KEPT_LINK], word = word_bytes(set);
  bool is_by_fp = shape.kind == SHAPE_BY_FP;
  if (!frame_shape_is_known(shape) || link > INT16_MAX || (is_by_fp && !link))
    return (struct rule){.kind = RULE_NO_DATA};
  bool fp_fits = fp % word == 0 && -fp / word > RULE_FP_LOST && (link || !fp);
  return (struct rule){.kind = is_by_fp ? RULE_DERIVED_FROM_FP
                               : link   ? RULE_DERIVED_FROM_SP
                                        : RULE_DERIVED_LINK_REGISTER,
                       .base_offset = is_by_fp ? fp : shape.depth,
                       .return_offset = -link,
                       .fp_words = fp_fits ? -fp / word : RULE_FP_LOST};
}
