#include "src/profiling/runtimes/hotspot/way_out_x86_64.h"

#include "src/profiling/runtimes/hotspot/instruction_x86_64.h"

enum {
  // A barrier saves and restores up to 50 registers. A stub's loop may be unrolled many times.
  METHOD_INSTRUCTIONS = 160,
  STUB_INSTRUCTIONS = 1500,
  EPILOGUE_INSTRUCTIONS = 8,
  MAX_BRANCHES = 16,
  MAX_MOVE_BYTES = 1 << 19,
};

struct path {
  uint64_t pc;
  struct step_source sp, fp;
  int64_t saved_fp_offset;  // Where the path has stored the frame pointer, from the start's stack
                            // pointer.
  bool is_sp_lost, has_called, ends_with_pop;
};

struct search {
  const struct step_code *code;
  uint64_t start;
  struct way_out way;
  int instructions_left;
  size_t branch_count;
  struct path branches[MAX_BRANCHES];  // Those not taken yet.
};

// A word below the present stack pointer is one that the path itself has pushed.
static void pop_fp(struct path *path) {
  bool is_own = path->sp.slot == REGISTER_SP &&
                (path->sp.offset < 0 || path->sp.offset == path->saved_fp_offset);
  path->fp = is_own ? step_register(REGISTER_FP, 0) : step_stack(path->sp.slot, path->sp.offset);
}

static void apply_to_stack(struct path *path, struct jvm_instruction instruction) {
  enum instruction_effect effect = instruction.effect;
  if (effect == EFFECT_SETS_SP || effect == EFFECT_LEAVES) {
    path->sp = path->fp;
    path->is_sp_lost = path->fp.is_on_stack;
  }
  if (effect == EFFECT_SETS_FP) {
    path->fp = path->sp;
    path->fp.is_on_stack = path->is_sp_lost;
  }
  if (effect == EFFECT_POPS_FP || effect == EFFECT_LEAVES) pop_fp(path);
  path->is_sp_lost |= effect == EFFECT_LOSES_SP || labs(instruction.amount) > MAX_MOVE_BYTES;
  if (path->is_sp_lost || !instruction.amount) return;
  path->sp.offset += (int32_t)instruction.amount;
  path->ends_with_pop = effect == EFFECT_POPS;
}

static bool is_inside(const struct step_code *code, uint64_t pc) {
  return pc >= code->start && pc < code->end;
}

// It does not give up in the middle of an epilogue, which would count as words above the frame.
static enum exit_kind follow(struct search *search, struct path *path) {
  const struct step_code *code = search->code;
  int since_pop = EPILOGUE_INSTRUCTIONS;
  while (is_inside(code, path->pc) && search->instructions_left > -METHOD_INSTRUCTIONS &&
         (--search->instructions_left > 0 || since_pop < EPILOGUE_INSTRUCTIONS)) {
    uint8_t bytes[INSTRUCTION_WINDOW_BYTES] = {0};
    remote_memory_read(code->memory, path->pc, bytes, MIN(sizeof bytes, code->end - path->pc));
    struct jvm_instruction instruction = jvm_instruction_decode(bytes);
    path->pc += instruction.bytes;
    uint64_t target = path->pc + instruction.amount;
    since_pop++;
    switch (instruction.effect) {
      case EFFECT_UNKNOWN:
        return EXIT_NOT_FOUND;
      case EFFECT_RETURNS:
        return EXIT_BY_RETURN;
      case EFFECT_JUMPS_INDIRECTLY:
        return code->entry ? EXIT_NOT_FOUND : EXIT_BY_INDIRECT_JUMP;  // A method has switches.
      case EFFECT_JUMPS:
        if (!is_inside(code, target)) return EXIT_BY_JUMP;
        if (target < search->start && !search->way.resumes_at) search->way.resumes_at = target;
        // A loop is left by one of its branches.
        if (target < path->pc && search->branch_count && !code->entry) return EXIT_NOT_FOUND;
        path->pc = target;
        break;
      case EFFECT_BRANCHES:
        if (target < path->pc || search->branch_count == MAX_BRANCHES) break;
        search->branches[search->branch_count] = *path;
        search->branches[search->branch_count++].pc = target;
        break;
      case EFFECT_SAVES_FP:
        path->saved_fp_offset = path->sp.offset + instruction.amount;
        break;
      case EFFECT_ALIGNS_SP:
        path->is_sp_lost |= !code->frame_bytes;  // A frame of a fixed size is aligned already.
        break;
      case EFFECT_CALLS:
        path->has_called = true;
        break;
      default:
        apply_to_stack(path, instruction);
        if (instruction.amount > 0) since_pop = 0;
        if (path->sp.slot == REGISTER_SP && !path->is_sp_lost)
          search->way.most_popped = MAX(search->way.most_popped, path->sp.offset);
    }
  }
  return EXIT_NOT_FOUND;
}

// A stub that fails may jump away with its frame still there, so any other exit is better.
static bool is_final(const struct search *search) {
  return search->way.kind && (search->way.kind != EXIT_BY_JUMP || search->code->entry);
}

struct way_out way_out_find(const struct step_code *code, uint64_t pc) {
  struct search search = {
      code, pc, .instructions_left = code->entry ? METHOD_INSTRUCTIONS : STUB_INSTRUCTIONS,
      .branch_count = 1,
      .branches = {{pc, step_register(REGISTER_SP, 0), .fp = step_register(REGISTER_FP, 0), -1}}};
  while (search.branch_count && !is_final(&search)) {
    struct path path = search.branches[--search.branch_count];
    enum exit_kind kind = follow(&search, &path);
    if (!kind || path.is_sp_lost) continue;
    search.way = (struct way_out){kind,
                                  path.sp,
                                  path.fp,
                                  path.has_called,
                                  path.ends_with_pop,
                                  search.way.most_popped,
                                  search.way.resumes_at};
  }
  return search.way;
}
