#include "src/profiling/disassembly/rule_deriver.h"

#include <string.h>

#include "src/profiling/disassembly/code_graph.h"

struct deriver {
  code_graph graph;
  enum instruction_set set;
  struct frame_shape entry;
  struct code_node **shaped;  // The nodes with a shape, in the order in which they got it.
  size_t shaped_count;
};

static void offer(struct deriver *deriver, struct code_node *node, struct frame_shape shape) {
  if (node->shape.kind || !frame_shape_is_known(shape) || node->instruction.flow == FLOW_UNKNOWN)
    return;
  node->shape = shape;
  deriver->shaped[deriver->shaped_count++] = node;
}

static void offer_before(struct deriver *deriver, struct code_node *node,
                         struct frame_shape after) {
  // A 32-bit function that returns a struct pops an argument. Only a way from the caller's start to
  // its return would show that, by a contradiction.
  if (deriver->set == SET_I386 && node->instruction.flow == FLOW_CALL && after.kind == SHAPE_BY_SP)
    return;
  offer(deriver, node, frame_shape_before(after, &node->instruction));
}

static void spread(struct deriver *deriver, bool also_backwards) {
  for (size_t i = 0; i < deriver->shaped_count; i++) {
    struct code_node *node = deriver->shaped[i];
    struct frame_shape after = frame_shape_after(node->shape, &node->instruction);
    if (node->falls_through) offer(deriver, node + 1, after);
    if (node->jump) offer(deriver, node->jump, after);
    if (!also_backwards) continue;
    if (node > deriver->graph.items && node[-1].falls_through)
      offer_before(deriver, node - 1, node->shape);
    for (struct code_node *jumper = node->first_jumper; jumper; jumper = jumper->next_jumper)
      offer_before(deriver, jumper, node->shape);
  }
}

// A group is all the code that is connected: a function, and any that it shares code with.
static struct code_node *group_of(struct code_node *node) {
  while (node->group) {
    if (node->group->group) node->group = node->group->group;
    node = node->group;
  }
  return node;
}

static bool can_follow(const struct code_node *node, struct frame_shape next) {
  struct frame_shape after = frame_shape_after(node->shape, &node->instruction);
  if (after.kind == SHAPE_IMPOSSIBLE) return false;
  if (!next.kind) return true;
  return after.kind ? frame_shapes_agree(after, next)
                    : frame_shape_before(next, &node->instruction).kind != SHAPE_IMPOSSIBLE;
}

static void check_way(struct code_node *from, struct code_node *to) {
  struct code_node *one = group_of(from), *other = group_of(to);
  one->is_contradictory |= other->is_contradictory || !can_follow(from, to->shape);
  if (one != other) other->group = one;
}

static void find_contradictions(struct deriver *deriver) {
  VECTOR_EACH (node, &deriver->graph) {
    if (node->falls_through) check_way(node, node + 1);
    if (node->jump) check_way(node, node->jump);
    if (node->is_exit && !can_follow(node, deriver->entry)) group_of(node)->is_contradictory = true;
  }
}

// Makes the frame pointer a register like any other. A function whose frame varies then has no
// rule.
static void ignore_frame_pointer(struct deriver *deriver) {
  VECTOR_EACH (node, &deriver->graph) {
    enum register_use *use = &node->instruction.kept[KEPT_FP].use;
    if (*use == USE_POINT_AT_STACK) *use = USE_OVERWRITE;
    node->is_contradictory |= node->instruction.loses_sp;
  }
}

static void find_shapes(struct deriver *deriver) {
  deriver->shaped_count = 0;
  // Forwards first, since only a prologue shows that a function keeps a frame pointer.
  VECTOR_EACH (node, &deriver->graph) {
    if (node->is_entry) offer(deriver, node, deriver->entry);
  }
  spread(deriver, false);
  VECTOR_EACH (node, &deriver->graph) {
    if (node->is_exit) offer(deriver, node, deriver->entry);
  }
  spread(deriver, true);
  find_contradictions(deriver);
}

// In code that keeps none, the frame pointer is some outer function's, and following it would skip
// callers.
static bool keeps_frame_pointers(const struct deriver *deriver) {
  int balance = 0;
  VECTOR_EACH (node, &deriver->graph) {
    if (node->instruction.flow == FLOW_CALL && node->shape.kind)
      balance += node->shape.kind == SHAPE_BY_FP ? 1 : -1;
  }
  return balance >= 0;
}

// Also where only the way back from a return has shown it.
static bool starts_function(const struct deriver *deriver, const struct code_node *node,
                            bool is_in_function) {
  if (node->is_entry) return true;
  bool follows_code = node > deriver->graph.items && node[-1].falls_through;
  return !follows_code && !(is_in_function && node->first_jumper) &&
         node->shape.kind == SHAPE_BY_SP && frame_shapes_agree(node->shape, deriver->entry);
}

static bool list_rules(struct deriver *deriver, derived_rules *rules) {
  enum rule_kind otherwise = keeps_frame_pointers(deriver) ? RULE_FRAME_POINTER : RULE_NO_DATA;
  struct code_node *function = NULL;
  struct derived_row last = {0};
  VECTOR_EACH (node, &deriver->graph) {
    struct derived_row row = {node->instruction.address,
                              .rule = frame_shape_rule(node->shape, deriver->set)};
    if (row.rule.kind == RULE_NO_DATA || group_of(node)->is_contradictory)
      row.rule = (struct rule){.kind = otherwise};
    bool is_in_function = function && group_of(function) == group_of(node);
    if (starts_function(deriver, node, is_in_function)) function = node;
    if (is_in_function || function == node) row.function_start = function->instruction.address;
    if (row.function_start == last.function_start &&
        !memcmp(&row.rule, &last.rule, sizeof row.rule))
      continue;
    last = row;
    if (!VECTOR_PUSH(rules, row)) return false;
  }
  return true;
}

bool rule_deriver_run(struct decoder *decoder, const struct code_range *range,
                      derived_rules *rules) {
  struct deriver deriver = {.set = decoder->set, .entry = frame_shape_at_entry(decoder->set)};
  if (code_graph_build(&deriver.graph, decoder, range))
    deriver.shaped = calloc(deriver.graph.count + 1, sizeof(struct code_node *));
  if (deriver.shaped) {
    if (range->lacks_frame_pointer) ignore_frame_pointer(&deriver);
    find_shapes(&deriver);
  }
  bool is_done = deriver.shaped && list_rules(&deriver, rules);
  free(deriver.shaped);
  VECTOR_FREE(&deriver.graph);
  return is_done;
}
