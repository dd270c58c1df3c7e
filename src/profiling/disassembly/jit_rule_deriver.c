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
  bool follows_early_call;  // Whether that way has a call before any frame was made.
};

struct deriver {
  struct decoder *decoder;
  const struct code_range *range;
  struct place *places;
  uint32_t *queue;
  size_t queued, done;
  struct frame_shape entry, framed;
  bool makes_frame;  // Whether a way from the start sets up a frame pointer.
  bool has_doubts;
  derived_rules from_returns;  // What the ways back from its returns show. Only if it has doubts.
};

static void offer(struct deriver *deriver, uint64_t offset, struct place place) {
  if (offset >= deriver->range->size || deriver->places[offset].shape.kind) return;
  deriver->places[offset] = place;
  deriver->queue[deriver->queued++] = offset;
}

// A call before any frame is either to a stub that makes the frame, or to one that needs none.
static struct place place_after(const struct deriver *deriver, struct place place,
                                const struct instruction *run) {
  bool is_early_call = run->flow == FLOW_CALL && place.shape.kind == SHAPE_BY_SP &&
                       frame_shapes_agree(place.shape, deriver->entry);
  bool has_saved_fp = place.shape.saved[KEPT_FP] || deriver->decoder->file;
  place.follows_early_call |= is_early_call;
  place.shape = frame_shape_after(place.shape, run);
  if (is_early_call || (!frame_shape_is_known(place.shape) && has_saved_fp &&
                        run->kept[KEPT_FP].use == USE_POINT_AT_STACK))
    place.shape = deriver->framed;
  place.shape.kind = place.shape.kind ?: SHAPE_IMPOSSIBLE;
  return place;
}

static bool is_in_doubt(const struct place *place) {
  return place->is_guessed || place->follows_early_call || place->shape.kind == SHAPE_IMPOSSIBLE;
}

static void spread(struct deriver *deriver) {
  while (deriver->done < deriver->queued) {
    uint32_t offset = deriver->queue[deriver->done++];
    struct place *place = &deriver->places[offset];
    struct instruction run = decoder_read(deriver->decoder, deriver->range->start + offset);
    place->size = run.size;
    if (run.flow == FLOW_RETURN) *place = (struct place){deriver->entry, .size = run.size};
    deriver->makes_frame |= place->shape.kind == SHAPE_BY_FP && !place->is_guessed;
    deriver->has_doubts |= is_in_doubt(place) && !run.is_padding;
    struct place after = place_after(deriver, *place, &run);
    if (run.flow == FLOW_NEXT || run.flow == FLOW_BRANCH || run.flow == FLOW_CALL)
      offer(deriver, offset + run.size, after);
    if ((run.flow == FLOW_BRANCH || run.flow == FLOW_JUMP) && run.target_kind == TARGET_DIRECT)
      offer(deriver, run.target - deriver->range->start, after);
  }
}

// A compiled function that has a frame also has it in its handlers of exceptions and in the cases
// of its jump tables. A builtin need not.
static struct rule rule_from_start(const struct deriver *deriver, const struct place *place) {
  bool is_builtin = deriver->decoder->file;
  if (place->is_guessed && !is_builtin && !deriver->makes_frame)
    return (struct rule){.kind = RULE_UNKNOWN_JIT_FRAME};
  if (place->shape.kind == SHAPE_BY_FP) {
    bool may_lack_frame =
        is_builtin ? place->is_guessed : place->follows_early_call && deriver->entry.depth;
    return (struct rule){.kind = may_lack_frame ? RULE_MAYBE_FRAMELESS : RULE_FRAME_POINTER};
  }
  struct rule rule = frame_shape_rule(place->shape, deriver->decoder->set);
  rule.kind = rule.kind == RULE_NO_DATA ? RULE_UNKNOWN_CALLER : RULE_FRAMELESS;
  return rule;
}

static struct rule rule_at(const struct deriver *deriver, uint32_t offset) {
  const struct place *place = &deriver->places[offset];
  const struct derived_row *row = derived_rows_find(
      deriver->from_returns.items, deriver->from_returns.count, deriver->range->start + offset);
  if (!is_in_doubt(place) || !row || !rule_is_derived(row->rule))
    return rule_from_start(deriver, place);
  if (row->rule.kind == RULE_DERIVED_FROM_FP) return (struct rule){.kind = RULE_FRAME_POINTER};
  struct rule rule = row->rule;
  rule.kind = RULE_FRAMELESS;
  return rule;
}

static bool find_places(struct deriver *deriver) {
  const struct code_range *range = deriver->range;
  for (uint32_t offset = 0; offset < range->size; offset += deriver->places[offset].size) {
    bool is_guessed = offset || range->is_tail;
    offer(deriver, offset,
          (struct place){is_guessed ? deriver->framed : deriver->entry, .is_guessed = is_guessed});
    spread(deriver);
  }
  // The start is not given as an entry, since code that replaces a running function has none.
  return !deriver->has_doubts || deriver->decoder->file ||
         rule_deriver_run(
             deriver->decoder,
             &(struct code_range){range->start, range->size, .starts_at_instruction = true},
             &deriver->from_returns);
}

static bool list_rules(struct deriver *deriver, derived_rules *rules) {
  struct rule last = {0};
  for (uint32_t offset = 0; offset < deriver->range->size; offset += deriver->places[offset].size) {
    struct derived_row row = {deriver->range->start + offset, .rule = rule_at(deriver, offset)};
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
  bool is_done = places && queue && find_places(&deriver) && list_rules(&deriver, rules);
  VECTOR_FREE(&deriver.from_returns);
  return is_done;
}
