#include "src/profiling/runtimes/hotspot/steps.h"

// Slots, as in cpu_arm64.c. The method that is being entered is in x12, which a sample lacks.
enum { LR = 3, X22 = 10 };

const struct interpreter_facts interpreter_facts = {-3 * 8, -9 * 8, X22, -1};

static uint32_t instruction_at(const struct step_code *code, uint64_t address) {
  return address >= code->start && address < code->end
             ? remote_memory_number(code->memory, address, 4)
             : 0;
}

// What an instruction does to a frame.
struct effect {
  int64_t grows_by;
  bool saves, restores;  // The frame pointer and the return address.
  bool leaves;           // Whether the next instruction is reached only from elsewhere.
};

static struct effect effect_of(uint32_t instruction) {
  enum { ON_SP = 0x3ff, FP_AND_LR_ON_SP = 0x7bfd };
  int64_t amount = (int64_t)(instruction >> 10 & 0xfff) << (instruction >> 22 & 1) * 12;
  if ((instruction & 0xbf8003ff) == (0x91000000 | ON_SP))
    return (struct effect){.grows_by = instruction >> 30 & 1 ? amount : -amount};
  if ((instruction & 0xfe007fff) == (0xa8000000 | FP_AND_LR_ON_SP)) {
    bool moves_sp = instruction >> 23 & 1, is_load = instruction >> 22 & 1;
    int64_t offset = (int64_t)((int32_t)(instruction << 10) >> 25) * 8;
    return (struct effect){moves_sp ? -offset : 0, !is_load, .restores = is_load};
  }
  return (struct effect){.leaves = instruction >> 26 == 5 || instruction >> 21 == 0x6b0 ||
                                   instruction >> 21 == 0x6b2};
}

static struct step with_link_register(int64_t bytes) {
  return (struct step){
      .pc = step_register(LR, 0), step_register(REGISTER_SP, bytes), step_register(REGISTER_FP, 0)};
}

struct step steps_with_no_frame(void) {
  return with_link_register(0);
}

static struct step step_in_running_method(const struct step_code *code, uint64_t pc,
                                          bool *is_whole) {
  enum { MAX_PROLOGUE_BYTES = 128, MAX_EPILOGUE_BYTES = 32 };
  int64_t bytes = 0;
  bool is_saved = false;
  *is_whole = false;
  if (pc - code->entry < MAX_PROLOGUE_BYTES) {
    for (uint64_t at = code->entry; at < pc && !(is_saved && bytes >= code->frame_bytes); at += 4) {
      struct effect effect = effect_of(instruction_at(code, at));
      bytes += effect.grows_by;
      is_saved |= effect.saves;
    }
    if (!is_saved || bytes < code->frame_bytes) return with_link_register(bytes);
  }
  // A large frame shrinks before those two are restored, and a small one after.
  bytes = code->frame_bytes;
  is_saved = true;
  for (uint64_t at = pc - 4; pc - at < MAX_EPILOGUE_BYTES; at -= 4) {
    struct effect effect = effect_of(instruction_at(code, at));
    if (effect.leaves) break;
    bytes += MIN(effect.grows_by, 0);
    is_saved &= !effect.restores;
  }
  if (!is_saved) return with_link_register(MAX(bytes, 0));
  *is_whole = !effect_of(instruction_at(code, pc)).restores;
  return step_by_size(REGISTER_SP, *is_whole ? code->frame_bytes : bytes);
}

struct method_step steps_in_method(const struct step_code *code, uint64_t pc, bool is_return) {
  struct method_step found = {step_by_size(REGISTER_SP, code->frame_bytes), .is_whole = true};
  if (!is_return) found.step = step_in_running_method(code, pc, &found.is_whole);
  return found;
}

bool steps_find_in_stub(const struct step_code *code UNUSED, uint64_t pc UNUSED, bool throws UNUSED,
                        struct step *step UNUSED) {
  return false;
}

// While the interpreter makes or removes a frame, the caller's stack pointer is in a register that
// a sample may lack. There is then no step.
struct steps steps_in_interpreter(const struct step_code *code, bool is_method_entry, uint64_t pc) {
  enum { FILLING_BYTES = 96, MAX_EXIT_BYTES = 48, MAX_ENTRY_BYTES = 1024 };
  struct steps steps = {0};
  uint64_t saved_at = code->start;
  while (is_method_entry && saved_at < MIN(pc, code->start + MAX_ENTRY_BYTES) &&
         !effect_of(instruction_at(code, saved_at)).saves)
    saved_at += 4;
  if (is_method_entry && pc < saved_at + FILLING_BYTES) return steps;
  for (uint64_t at = pc - 4; pc - at < MAX_EXIT_BYTES; at -= 4) {
    struct effect effect = effect_of(instruction_at(code, at));
    if (effect.restores) return steps;
    if (effect.leaves) break;
  }
  steps_add(&steps, step_from_interpreter(), SHOWS_INTERPRETED);
  return steps;
}

// An adapter moves the stack pointer, and keeps the old one where a sample may lack it.
struct steps steps_in_adapter(const struct step_code *code UNUSED, uint64_t pc UNUSED) {
  return (struct steps){0};
}

bool steps_find_call(struct remote_memory *memory, uint64_t pc, uint64_t *target) {
  struct code_window code = {0};
  int64_t distance;
  remote_memory_read(memory, pc - CODE_WINDOW_SIDE, code.bytes, CODE_WINDOW_SIDE);
  enum call_kind kind = cpu_call_before(&code, &distance);
  if (kind == CALL_DIRECT) *target = pc + distance;
  return kind != CALL_NONE;
}
