#include "src/profiling/disassembly/code_graph.h"

#include <fnmatch.h>
#include <string.h>

#include "src/profiling/elf/plt_stubs.h"

enum {
  // x86 code that is read from a wrong place falls into step with the true instructions after a
  // few.
  OUT_OF_STEP_BYTES = 48,
  MAX_PROLOGUE_INSTRUCTIONS = 64,
  ALIGNMENT = 16,  // Of the stack at a call, and of functions that are padded.
};

enum { MAX_DEPTH = 8, MAX_INSTRUCTIONS_EACH = 2000, MAX_INSTRUCTIONS = 200 * 1000 };

enum verdict { VERDICT_NONE, VERDICT_RETURNS, VERDICT_NEVER_RETURNS };

// Tells whether a call can return. After a call that cannot comes other code, often of another
// function.
struct callees {
  struct decoder *decoder;
  struct hash_map verdicts;  // By the address of a function, or of a slot that points at one.
  struct hash_map slots;     // From plt_stubs_read_slots.
  bool has_read_slots;
  uint32_t decoded;  // How many instructions, for a limit on the work.
};

// Functions of the C and C++ libraries. error() returns or not by its first argument.
static bool never_returns(const char *name) {
  static const char *const patterns[] = {"abort",
                                         "exit",
                                         "_[eE]xit",
                                         "quick_exit",
                                         "pthread_exit",
                                         "thrd_exit",
                                         "err",
                                         "errx",
                                         "verr",
                                         "verrx",
                                         "*longjmp",
                                         "__longjmp_chk",
                                         "__assert*",
                                         "__*_fail",
                                         "__libc_start_main",
                                         "__pthread_unwind*",
                                         "_Unwind_Resume",
                                         "__cxa_*throw*",
                                         "__cxa_bad_*",
                                         "__cxa_*_virtual",
                                         "__cxa_call_*",
                                         "_ZSt*__throw_*",
                                         "_ZSt*_fail*",
                                         "_ZSt9terminatev",
                                         "_ZSt17rethrow_exception*"};
  for (size_t i = 0; i < COUNT_OF(patterns); i++) {
    if (!fnmatch(patterns[i], name, 0)) return true;
  }
  return false;
}

// A search of one function for a way to its return.
struct search {
  struct hash_map seen;
  VECTOR(uint64_t) starts;           // Of runs of code that are yet to be read.
  VECTOR(struct instruction) calls;  // Passed last, since each may take a search of its own.
};

// Reads on from an address. True if it comes to a return, or to code that we cannot follow.
static bool read_run(struct callees *callees, struct search *search, uint64_t address) {
  while (!hash_map_get(&search->seen, address)) {
    if (++callees->decoded > MAX_INSTRUCTIONS || search->seen.count > MAX_INSTRUCTIONS_EACH ||
        !hash_map_put_id(&search->seen, address, 1)) {
      return true;
    }
    struct instruction next = decoder_read(callees->decoder, address);
    address += next.size;
    if (next.flow == FLOW_RETURN || next.flow == FLOW_UNKNOWN) return true;
    if (next.flow == FLOW_TRAP) break;
    if (next.flow == FLOW_CALL || (next.flow == FLOW_JUMP && next.target_kind != TARGET_DIRECT))
      return !VECTOR_PUSH(&search->calls, next);
    if (next.flow == FLOW_JUMP) address = next.target;
    if (next.flow == FLOW_BRANCH && !VECTOR_PUSH(&search->starts, next.target)) return true;
  }
  return false;
}

// For a call, or a jump that may leave its function. True also if that cannot be told.
static bool may_return(struct callees *callees, const struct instruction *call, int depth);

// NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH ends it.
static bool search_function(struct callees *callees, uint64_t start, int depth) {
  struct search search = {0};
  bool is_found = read_run(callees, &search, start);
  while (!is_found && (search.starts.count || search.calls.count)) {
    if (search.starts.count) {
      is_found = read_run(callees, &search, search.starts.items[--search.starts.count]);
      continue;
    }
    struct instruction call = search.calls.items[--search.calls.count];
    is_found = may_return(callees, &call, depth + 1) &&
               (call.flow == FLOW_JUMP || read_run(callees, &search, call.address + call.size));
  }
  hash_map_deinit(&search.seen);
  VECTOR_FREE(&search.starts);
  VECTOR_FREE(&search.calls);
  return is_found;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool may_return(struct callees *callees, const struct instruction *call, int depth) {
  if (call->target_kind == TARGET_COMPUTED) return true;
  if (call->target_kind == TARGET_IN_SLOT && callees->decoder->file && !callees->has_read_slots) {
    callees->has_read_slots = true;
    plt_stubs_read_slots(callees->decoder->file, &callees->slots);
  }
  enum verdict verdict = hash_map_get_id(&callees->verdicts, call->target);
  if (verdict) return verdict == VERDICT_RETURNS;
  const struct got_slot *slot = hash_map_get(&callees->slots, call->target);
  if (slot && slot->name && !slot->definition) return !never_returns(slot->name);
  uint64_t start = call->target_kind == TARGET_DIRECT ? call->target : slot ? slot->definition : 0;
  // A way to the return that leads through the function itself proves nothing.
  if (!start || depth > MAX_DEPTH ||
      !hash_map_put_id(&callees->verdicts, call->target, VERDICT_NEVER_RETURNS)) {
    return true;
  }
  return search_function(callees, start, depth) &&
         hash_map_put_id(&callees->verdicts, call->target, VERDICT_RETURNS);
}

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
                   may_return(callees, &node->instruction, 0);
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
    // A JIT's stub ends by restoring a register and jumping to the function that it has chosen.
    node->is_exit |= !decoder->file && instruction->flow == FLOW_JUMP &&
                     instruction->target_kind == TARGET_COMPUTED && node > graph->items &&
                     node[-1].instruction.sp_change > 0;
    if (is_after_end && instruction->is_padding && !node->is_entry && !node->first_jumper) continue;
    if (instruction->flow == FLOW_NEXT || instruction->flow == FLOW_BRANCH) {
      node->falls_through = node + 1 < end && !(instruction->is_padding && node[1].is_entry);
    } else {
      link_after_end(node, end, &callees);
    }
    is_after_end = !node->falls_through;
  }
  hash_map_deinit(&callees.verdicts);
  hash_map_free_all(&callees.slots);
  return true;
}
