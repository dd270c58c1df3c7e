#include "src/profiling/runtimes/hotspot/steps.h"
#include "src/profiling/runtimes/hotspot/way_out_x86_64.h"

// The registers' slots, as in cpu_x86_64.c.
enum { RAX = 3, RDX = 4, RCX = 5, RBX = 6, R13 = 14 };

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

// The length of `sub rsp, bytes` if one is here, or zero.
static size_t match_growth(const uint8_t *at, uint32_t bytes) {
  if (at[0] != 0x48 || at[2] != 0xec) return 0;
  if (at[1] == 0x83) return at[3] == bytes ? 4 : 0;
  return at[1] == 0x81 && !memcmp(at + 3, &bytes, 4) ? 7 : 0;
}

enum { PUSH_RBP = 0x55, LEAVE = 0xc9 };

// A method either pushes rbp and then makes room, or makes all the room and then stores rbp. Checks
// that touch neither may come before.
static bool is_in_prologue(const struct step_code *code, uint64_t pc, struct step *step) {
  enum { MAX_BYTES = 128, STORE_BYTES = 5 };
  uint8_t bytes[MAX_BYTES + 8];
  uint64_t offset = pc - code->entry;
  if (offset >= MAX_BYTES) return false;
  remote_memory_read(code->memory, code->entry, bytes, MIN(sizeof bytes, code->end - code->entry));
  for (size_t i = 0; i < MIN(MAX_BYTES, code->end - code->entry); i++) {
    size_t whole = match_growth(bytes + i, code->frame_bytes - 8);
    size_t push = i + (STARTS_WITH(bytes + i + 1, "\x48\x8b\xec") ? 4 : 1);
    if (whole && offset > i) {
      *step = step_by_size(REGISTER_SP, code->frame_bytes);
      step->fp = step_register(REGISTER_FP, 0);
      return offset < i + whole + STORE_BYTES;
    }
    bool is_push = bytes[i] == PUSH_RBP && push < MAX_BYTES &&
                   match_growth(bytes + push, code->frame_bytes - 16);
    *step = after_pushing(offset > i ? 8 : 0);
    if (whole || is_push) return offset <= (whole ? i : push);
  }
  // A method that is no longer to be entered has a jump in place of its first instruction.
  *step = after_pushing(0);
  return !offset;
}

// For code that leaves with the return address on top of the stack, or has just popped it.
static struct step step_by_exit(const struct way_out *way, bool is_popped) {
  struct step step = step_by_size(way->sp.slot, way->sp.offset + (is_popped ? 0 : 8));
  step.fp = way->fp;
  return step;
}

struct method_step steps_in_method(const struct step_code *code, uint64_t pc, bool is_return) {
  struct method_step found = {0};
  if (!is_return && is_in_prologue(code, pc, &found.step)) return found;
  struct way_out way = way_out_find(code, pc);
  bool has_size = way.kind && way.sp.slot == REGISTER_SP;
  int64_t bytes = has_size ? way.sp.offset + 8 : (int64_t)code->frame_bytes + way.most_popped;
  if (bytes < code->frame_bytes && !is_return && !way.has_called)
    return (struct method_step){.step = step_by_exit(&way, false)};
  return (struct method_step){step_by_size(REGISTER_SP, MAX(bytes, code->frame_bytes)), true,
                              way.resumes_at};
}

// A stub for exceptions pops the address of the frame that it throws into, and keeps it in rdx. Any
// other jump goes to a method or a stub that takes over the return address.
bool steps_find_in_stub(const struct step_code *code, uint64_t pc, bool throws, struct step *step) {
  struct way_out way = way_out_find(code, pc);
  bool is_popped = way.kind == EXIT_BY_INDIRECT_JUMP && throws;
  if (!way.kind || (way.kind == EXIT_BY_INDIRECT_JUMP && !throws && way.ends_with_pop))
    return false;
  *step = step_by_exit(&way, is_popped);
  // C1's puts the handler's address in its place, and ends in `leave`, `pop rcx` and `jmp rcx`.
  uint8_t bytes[4];
  remote_memory_read(code->memory, pc, bytes, sizeof bytes);
  step->is_jump = is_popped && memmem(bytes, sizeof bytes, "\xff\xe1", 2);
  if (is_popped && way.sp.slot == REGISTER_SP && !way.sp.offset)
    step->pc = step_register(step->is_jump ? RCX : RDX, 0);
  return true;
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
    struct step step = {.pc = window->here == at + 1
                                  ? step_stack(REGISTER_SP, 0)
                                  : step_register(slot_of(*pop % 8 + 8 * is_high), 0),
                        step_register(slot_of(move[2] % 8 + move[0] % 2 * 8), 0),
                        step_register(REGISTER_FP, 0)};
    return steps_add(steps, step, SHOWS_NOTHING);
  }
}

// The caller's stack pointer is in r13, and the return address is on the stack or in rax.
static void add_unframed(struct steps *steps, enum step_frame shows) {
  struct step step = {
      .pc = step_stack(REGISTER_SP, 0), step_register(R13, 0), step_register(REGISTER_FP, 0)};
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
