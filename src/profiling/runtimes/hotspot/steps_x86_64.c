#include "src/profiling/runtimes/hotspot/steps.h"

// The registers' slots, as in cpu_x86_64.c.
enum { RAX = 3, RBX = 6, R13 = 14 };

const struct interpreter_facts interpreter_facts = {-3 * 8, -8 * 8, R13, RBX};

// The code on both sides of an address.
enum { SIDE_BYTES = 256 };
struct window {
  uint8_t bytes[2 * SIDE_BYTES];
  const uint8_t *first, *here, *end;
};

static void read_window(const struct step_code *code, uint64_t pc, struct window *window) {
  size_t before = MIN(pc - code->start, SIDE_BYTES), after = MIN(code->end - pc, SIDE_BYTES - 16);
  memset(window->bytes, 0, sizeof window->bytes);
  remote_memory_read(code->memory, pc - before, window->bytes + SIDE_BYTES - before,
                     before + after);
  window->here = window->bytes + SIDE_BYTES;
  window->first = window->here - before;
  window->end = window->here + after;
}

#define STARTS_WITH(bytes, literal) (!memcmp(bytes, literal, sizeof(literal) - 1))

// With so many bytes pushed since the call, of which the first eight are the frame pointer.
static struct step after_pushing(int64_t bytes) {
  struct step step = step_by_size(REGISTER_SP, bytes + 8);
  if (!bytes) step.fp = step_register(REGISTER_FP, 0);
  return step;
}

struct step steps_with_no_frame(void) {
  return after_pushing(0);
}

// The length of `sub rsp, bytes` or `add rsp, bytes` if one is here, or zero.
static size_t match_move(const uint8_t *at, uint8_t operation, uint32_t bytes) {
  if (at[0] != 0x48 || at[2] != operation) return 0;
  if (at[1] == 0x83) return at[3] == bytes ? 4 : 0;
  return at[1] == 0x81 && !memcmp(at + 3, &bytes, 4) ? 7 : 0;
}

enum { SUBTRACT = 0xec, ADD = 0xc4, PUSH_RBP = 0x55, POP_RBP = 0x5d, LEAVE = 0xc9 };

// A method either pushes rbp and then makes room, or makes all the room and then stores rbp. Checks
// that touch neither may come before.
static bool is_in_prologue(const struct step_code *code, uint64_t pc, struct step *step) {
  enum { MAX_BYTES = 128, STORE_BYTES = 5 };
  uint8_t bytes[MAX_BYTES + 8];
  uint64_t offset = pc - code->entry;
  if (offset >= MAX_BYTES) return false;
  remote_memory_read(code->memory, code->entry, bytes, MIN(sizeof bytes, code->end - code->entry));
  for (size_t i = 0; i < MIN(MAX_BYTES, code->end - code->entry); i++) {
    size_t whole = match_move(bytes + i, SUBTRACT, code->frame_bytes - 8);
    size_t push = i + (STARTS_WITH(bytes + i + 1, "\x48\x8b\xec") ? 4 : 1);
    if (whole && offset > i) {
      *step = step_by_size(REGISTER_SP, code->frame_bytes);
      step->fp = step_register(REGISTER_FP, 0);
      return offset < i + whole + STORE_BYTES;
    }
    bool is_push = bytes[i] == PUSH_RBP && push < MAX_BYTES &&
                   match_move(bytes + push, SUBTRACT, code->frame_bytes - 16);
    *step = after_pushing(offset > i ? 8 : 0);
    if (whole || is_push) return offset <= (whole ? i : push);
  }
  // A method that is no longer to be entered has a jump in place of its first instruction.
  *step = after_pushing(0);
  return !offset;
}

// Whether the code leads to `here` by nothing but what comes between a frame's end and the return:
// a poll for a safepoint, or a test for an exception.
static bool leads_to(const uint8_t *at, const uint8_t *here) {
  static const struct {
    char start[4];
    uint8_t bytes;
  } instructions[] = {{"\x49\x3b\xa7", 7}, {"\x49\x3b\x67", 4}, {"\x0f\x87", 6},
                      {"\x4d\x8b\x97", 7}, {"\x41\x85\x02", 3}, {"\x85\x05", 6},
                      {"\x49\x81\x7f", 8}, {"\x49\x83\x7f", 5}, {"\x0f\x85", 6}};
  for (size_t i = 0; at < here && i < COUNT_OF(instructions);) {
    bool is_match = !memcmp(at, instructions[i].start, strlen(instructions[i].start));
    at += is_match ? instructions[i].bytes : 0;
    i = is_match ? 0 : i + 1;
  }
  return at == here;
}

static bool is_after_add(const struct window *window, const uint8_t *at, uint32_t bytes) {
  return (at - window->first >= 4 && match_move(at - 4, ADD, bytes) == 4) ||
         (at - window->first >= 7 && match_move(at - 7, ADD, bytes) == 7);
}

static bool is_in_epilogue(const struct step_code *code, uint64_t pc, struct step *step) {
  enum { MAX_BYTES = 20 };
  struct window window;
  read_window(code, pc, &window);
  for (const uint8_t *at = window.here; at >= window.first && window.here - at < MAX_BYTES; at--) {
    bool is_pop = *at == POP_RBP && is_after_add(&window, at, code->frame_bytes - 16);
    bool is_leave = *at == LEAVE && at[1] == 0x49 && at[3] == 0x7f;
    *step = after_pushing(at == window.here ? 8 : 0);
    if (at == window.here ? is_pop : (is_pop || is_leave) && leads_to(at + 1, window.here))
      return true;
  }
  *step = after_pushing(0);
  return *window.here == 0xc3;
}

struct step steps_in_method(const struct step_code *code, uint64_t pc, bool *is_whole) {
  struct step step;
  *is_whole = !is_in_prologue(code, pc, &step) && !is_in_epilogue(code, pc, &step);
  return *is_whole ? step_by_size(REGISTER_SP, code->frame_bytes) : step;
}

static uint8_t slot_of(unsigned number) {
  static const uint8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
  return cpu_slot_of(&cpu, number < 8 ? dwarf_numbers[number] : number);
}

// The interpreter returns by `leave`, a pop of the return address, and a move to rsp.
static void add_exit(const struct window *window, struct steps *steps) {
  enum { MAX_BYTES = 40 };
  for (const uint8_t *at = window->here - 1; at >= window->first && window->here - at < MAX_BYTES;
       at--) {
    bool is_high = at[1] == 0x41;
    const uint8_t *pop = at + 1 + is_high, *move = pop + 1;
    if (*at != LEAVE || *pop >> 3 != 0x58 >> 3 || move[0] >> 1 != 0x48 >> 1 || move[1] != 0x8b ||
        move[2] >> 3 != 0xe0 >> 3)
      continue;
    struct step step = {window->here == at + 1 ? step_stack(REGISTER_SP, 0)
                                               : step_register(slot_of(*pop % 8 + 8 * is_high), 0),
                        step_register(slot_of(move[2] % 8 + move[0] % 2 * 8), 0),
                        step_register(REGISTER_FP, 0)};
    return steps_add(steps, step, SHOWS_NOTHING);
  }
}

// The caller's stack pointer is in r13, and the return address is on the stack or in rax.
static void add_unframed(struct steps *steps, enum step_frame shows) {
  struct step step = {step_stack(REGISTER_SP, 0), step_register(R13, 0),
                      step_register(REGISTER_FP, 0)};
  steps_add(steps, step, shows);
  step.pc = step_register(RAX, 0);
  steps_add(steps, step, shows);
}

// An entry pushes the method's locals, and then rax, rbp and, with rbp set, r13. That of a method
// which the VM has built in may make no frame.
static bool add_entry(const struct step_code *code, uint64_t pc, struct steps *steps) {
  static const char framing[] = "\x50\x55\x48\x8b\xec\x41\x55";
  enum { RBP_IS_SET = 5, MAX_BYTES = 1024 };
  uint8_t bytes[MAX_BYTES];
  size_t size = MIN(code->end - code->start, sizeof bytes);
  remote_memory_read(code->memory, code->start, bytes, size);
  const uint8_t *found = memmem(bytes, size, framing, strlen(framing));
  int64_t offset = found ? (int64_t)(pc - code->start) - (found - bytes) : 0;
  if (offset < RBP_IS_SET) add_unframed(steps, found ? SHOWS_ENTERED : SHOWS_NOTHING);
  if (offset == RBP_IS_SET) {
    struct step step = step_from_interpreter();
    step.sp = step_register(R13, 0);
    steps_add(steps, step, SHOWS_ENTERED);
  }
  return steps->count;
}

struct steps steps_in_interpreter(const struct step_code *code, bool is_method_entry, uint64_t pc) {
  struct steps steps = {0};
  struct window window;
  if (is_method_entry && add_entry(code, pc, &steps)) return steps;
  read_window(code, pc, &window);
  add_exit(&window, &steps);
  steps_add(&steps, step_from_interpreter(), SHOWS_INTERPRETED);
  return steps;
}

// On the way to the interpreter, it saves the caller's stack pointer in r13 and moves the
// arguments. On the way from there the stack pointer does not matter, and the return address is
// also in rax.
struct steps steps_in_adapter(const struct step_code *code, uint64_t pc) {
  struct steps steps = {0};
  struct window window;
  read_window(code, pc, &window);
  for (const uint8_t *at = window.here - 2; at >= window.first && !STARTS_WITH(at, "\xff\xe1");
       at--) {
    if ((STARTS_WITH(at, "\x4c\x8b\xec") && at + 3 <= window.here) ||
        (STARTS_WITH(at, "\x4c\x8d\x6c\x24\x08") && at + 5 <= window.here)) {
      add_unframed(&steps, SHOWS_SITE);
      return steps;
    }
  }
  struct step step = after_pushing(0);
  steps_add(&steps, step, SHOWS_SITE);
  step.pc = step_register(RAX, 0);
  step.sp = step_register(REGISTER_SP, 0);
  steps_add(&steps, step, SHOWS_SITE);
  return steps;
}

// A far call loads r10, and calls through it.
bool steps_find_call(struct remote_memory *memory, uint64_t pc, uint64_t *target) {
  struct code_window code = {0};
  const uint8_t *end = code.bytes + CODE_WINDOW_SIDE;
  int64_t distance;
  remote_memory_read(memory, pc - CODE_WINDOW_SIDE, code.bytes, CODE_WINDOW_SIDE);
  enum call_kind kind = cpu_call_before(&code, &distance);
  if (kind == CALL_DIRECT) *target = pc + distance;
  if (STARTS_WITH(end - 13, "\x49\xba") && STARTS_WITH(end - 3, "\x41\xff\xd2"))
    memcpy(target, end - 11, sizeof *target);
  return kind != CALL_NONE;
}
