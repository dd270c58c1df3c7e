#include "src/profiling/disassembly/code_graph.h"

#include <string.h>

#include "src/base/macros.h"
#include "src/profiling/disassembly/callees.h"

enum {
  // x86 code that is read from a wrong place falls into step with the true instructions after a
  // few.
  OUT_OF_STEP_BYTES = 48,
  MAX_PROLOGUE_INSTRUCTIONS = 64,
  ALIGNMENT = 16,  // Of the stack at a call, and of functions that are padded.
};

// Some linkers pad with zeros, which on x86 would swallow the first byte of the next function.
static struct instruction read_next(const code_graph *graph, struct decoder *decoder,
                                    uint64_t address) {
  const struct instruction *last =
      graph->count ? &graph->items[graph->count - 1].instruction : NULL;
  bool may_be_padding = !last || last->is_padding || last->flow >= FLOW_JUMP;
  static const uint8_t zeros[ALIGNMENT];
  uint8_t gap = ALIGNMENT - address % ALIGNMENT;
  struct elf_bytes code =
      may_be_padding ? decoder_bytes_at(decoder, address) : (struct elf_bytes){0};
  if (!code.data || code.size < gap || memcmp(code.data, zeros, gap) != 0)
    return decoder_read(decoder, address);
  return (struct instruction){address, gap, .is_padding = true, .flow = FLOW_TRAP};
}

static bool decode_all(code_graph *graph, struct decoder *decoder, const struct code_range *range) {
  const uint16_t *known = range->function_starts, *known_end = known + range->function_count;
  uint64_t doubt_bytes = decoder->set == SET_ARM64 ? 0 : OUT_OF_STEP_BYTES;
  uint64_t in_step_from = range->starts_at_instruction ? 0 : doubt_bytes;
  for (uint64_t at = 0; at < range->size;) {
    struct code_node node = {.instruction = read_next(graph, decoder, range->start + at)};
    for (; known < known_end && *known <= at; known++) node.is_entry |= *known == at;
    if (node.is_entry) in_step_from = 0;
    bool overlaps = known < known_end && at + node.instruction.size > *known;
    if (node.instruction.flow == FLOW_UNKNOWN) in_step_from = at + 1 + doubt_bytes;
    if (at < in_step_from || overlaps) {
      node.instruction = (struct instruction){
          range->start + at, overlaps ? *known - at : node.instruction.size, .flow = FLOW_UNKNOWN};
    }
    if (!VECTOR_PUSH(graph, node)) return false;
    at += node.instruction.size;
  }
  return true;
}

static struct code_node *target_of(const code_graph *graph, const struct code_node *node) {
  if (node->instruction.target_kind != TARGET_DIRECT) return NULL;
  uint64_t address = node->instruction.target;
  size_t after = FIRST_INDEX_WHERE(i, graph->count, graph->items[i].instruction.address > address);
  struct code_node *target = after ? &graph->items[after - 1] : NULL;
  if (!target || address - target->instruction.address >= target->instruction.size) return NULL;
  if (target->instruction.address == address) return target;
  target->is_contradictory = true;  // The target is data, or was decoded out of step.
  return NULL;
}

static void link_targets(code_graph *graph) {
  VECTOR_EACH (node, graph) {
    struct code_node *target = target_of(graph, node);
    if (target && node->instruction.flow == FLOW_CALL) target->is_entry = true;
  }
  VECTOR_EACH (node, graph) {
    enum flow flow = node->instruction.flow;
    struct code_node *target = flow == FLOW_CALL ? NULL : target_of(graph, node);
    node->is_exit = flow == FLOW_RETURN || (target && target->is_entry) ||
                    (flow == FLOW_JUMP && node->instruction.target_kind == TARGET_IN_SLOT);
    if (!target || target->is_entry) continue;
    node->jump = target;
    node->next_jumper = target->first_jumper;
    target->first_jumper = node;
  }
}

// Whether the code from here on builds a frame, as only the start of a function does: it makes a
// frame pointer, or comes to a call with the return address saved and the stack aligned.
static bool is_prologue(const struct code_node *node, const struct code_node *end,
                        enum instruction_set set) {
  struct frame_shape shape = frame_shape_at_entry(set), other_shape = shape;
  const struct code_node *other = node;  // The farthest branch not taken, for when the way ends.
  for (int i = 0; i < MAX_PROLOGUE_INSTRUCTIONS && node < end && shape.kind == SHAPE_BY_SP; i++) {
    enum flow flow = node->instruction.flow;
    if (flow == FLOW_CALL) return shape.saved[KEPT_LINK] && shape.depth % ALIGNMENT == 0;
    shape = frame_shape_after(shape, &node->instruction);
    if (flow == FLOW_BRANCH && node->jump && node->jump > other) {
      other = node->jump;
      other_shape = shape;
    }
    if (flow == FLOW_NEXT || flow == FLOW_BRANCH) {
      node++;
    } else if (other > node) {
      node = other;
      shape = other_shape;
    } else {
      return false;
    }
  }
  return shape.kind == SHAPE_BY_FP;
}

static struct code_node *skip_padding(struct code_node *node, const struct code_node *end) {
  while (node < end && node->instruction.is_padding && !node->is_entry && !node->first_jumper)
    node++;
  return node;
}

// Decides what follows an instruction that may be the last of its function.
static void link_after_end(struct code_node *node, const struct code_node *end,
                           struct callees *callees) {
  struct code_node *next = skip_padding(node + 1, end);
  if (next == end) return;
  enum flow flow = node->instruction.flow;
  // Padding inside a function aligns the target of a jump.
  bool is_between_functions =
      next > node + 1 && !next->first_jumper && next->instruction.address % ALIGNMENT == 0;
  bool may_go_on = flow == FLOW_CALL && !next->is_entry && !is_between_functions &&
                   callees_may_return(callees, &node->instruction);
  bool may_start =
      !next->first_jumper && flow != FLOW_UNKNOWN && is_prologue(next, end, callees->decoder->set);
  // Where both may be true, neither is trusted.
  node->falls_through = may_go_on && !may_start;
  next->is_entry |= may_start && !may_go_on;
}

bool code_graph_build(code_graph *graph, struct decoder *decoder, const struct code_range *range) {
  if (!decode_all(graph, decoder, range)) return false;
  if (!graph->count) return true;
  link_targets(graph);
  struct callees callees = {.decoder = decoder};
  const struct code_node *end = graph->items + graph->count;
  bool is_after_end = false;
  VECTOR_EACH (node, graph) {
    const struct instruction *instruction = &node->instruction;
    if (is_after_end && instruction->is_padding && !node->is_entry && !node->first_jumper) continue;
    if (instruction->flow == FLOW_NEXT || instruction->flow == FLOW_BRANCH) {
      node->falls_through = node + 1 < end && !(instruction->is_padding && node[1].is_entry);
    } else {
      link_after_end(node, end, &callees);
    }
    is_after_end = !node->falls_through;
  }
  callees_deinit(&callees);
  return true;
}
