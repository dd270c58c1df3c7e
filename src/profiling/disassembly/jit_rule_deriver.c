#include "src/profiling/disassembly/jit_rule_deriver.h"

#include <string.h>

#include "src/base/macros.h"
#include "src/profiling/disassembly/frame_shape.h"

// What is known at a byte of the function.
struct place {
  struct frame_shape
      shape;        // SHAPE_IMPOSSIBLE if it has no frame, and has moved its return address.
  uint8_t size;     // Of the instruction that starts here, once that has been read.
  bool is_guessed;  // Whether no way that we can follow leads here from the start.
};

struct deriver {
  struct decoder *decoder;
  const struct code_range *range;
  struct place *places;
  uint32_t *queue;
  size_t queued, done;
  struct frame_shape entry, framed;
};

static void offer(struct deriver *deriver, uint64_t offset, struct frame_shape shape,
                  bool is_guessed) {
  if (offset >= deriver->range->size || deriver->places[offset].shape.kind) return;
  deriver->places[offset] = (struct place){shape, .is_guessed = is_guessed};
  deriver->queue[deriver->queued++] = offset;
}

static struct frame_shape shape_after(const struct deriver *deriver, struct frame_shape before,
                                      const struct instruction *run) {
  // V8's baseline code begins by calling a builtin that makes its frame.
  bool has_frame_made = run->flow == FLOW_CALL && before.kind == SHAPE_BY_SP &&
                        frame_shapes_agree(before, deriver->entry);
  struct frame_shape after = frame_shape_after(before, run);
  if (has_frame_made ||
      (!frame_shape_is_known(after) && run->kept[KEPT_FP].use == USE_POINT_AT_STACK))
    return deriver->framed;
  return after.kind ? after : (struct frame_shape){.kind = SHAPE_IMPOSSIBLE};
}

static void spread(struct deriver *deriver) {
  while (deriver->done < deriver->queued) {
    uint32_t offset = deriver->queue[deriver->done++];
    struct place *place = &deriver->places[offset];
    struct instruction run = decoder_read(deriver->decoder, deriver->range->start + offset);
    place->size = run.size;
    if (run.flow == FLOW_RETURN) *place = (struct place){deriver->entry, .size = run.size};
    struct frame_shape after = shape_after(deriver, place->shape, &run);
    if (run.flow == FLOW_NEXT || run.flow == FLOW_BRANCH || run.flow == FLOW_CALL)
      offer(deriver, offset + run.size, after, place->is_guessed);
    if ((run.flow == FLOW_BRANCH || run.flow == FLOW_JUMP) && run.target_kind == TARGET_DIRECT)
      offer(deriver, run.target - deriver->range->start, after, place->is_guessed);
  }
}

// A compiled function has its frame in its handlers of exceptions and in the cases of its jump
// tables. A builtin need not.
static struct rule rule_of(const struct deriver *deriver, const struct place *place) {
  if (place->shape.kind == SHAPE_BY_FP) {
    bool is_in_doubt = place->is_guessed && deriver->decoder->file;
    return (struct rule){.kind = is_in_doubt ? RULE_MAYBE_FRAMELESS : RULE_FRAME_POINTER};
  }
  struct rule rule = frame_shape_rule(place->shape, deriver->decoder->set);
  rule.kind = rule.kind == RULE_NO_DATA ? RULE_UNKNOWN_CALLER : RULE_FRAMELESS;
  return rule;
}

static bool list_rules(struct deriver *deriver, derived_rules *rules) {
  struct rule last = {0};
  for (uint32_t offset = 0; offset < deriver->range->size; offset += deriver->places[offset].size) {
    offer(deriver, offset, offset ? deriver->framed : deriver->entry, offset != 0);
    spread(deriver);
    struct derived_row row = {deriver->range->start + offset,
                              .rule = rule_of(deriver, &deriver->places[offset])};
    if (memcmp(&row.rule, &last, sizeof last) != 0 && !VECTOR_PUSH(rules, row)) return false;
    last = row.rule;
  }
  return true;
}

bool jit_rule_deriver_run(struct decoder *decoder, const struct code_range *range,
                          derived_rules *rules) {
  AUTO_FREE struct place *places = calloc(range->size + 1, sizeof *places);
  AUTO_FREE uint32_t *queue = calloc(range->size + 1, sizeof *queue);
  struct deriver deriver = {decoder,
                            range,
                            places,
                            queue,
                            .entry = frame_shape_at_entry(decoder->set),
                            .framed = {SHAPE_BY_FP, .saved = {[KEPT_FP] = 16, [KEPT_LINK] = 8}}};
  return places && queue && list_rules(&deriver, rules);
}
