#include <asm/perf_regs.h>
#include <elf.h>
#include <signal.h>
#include <sys/ucontext.h>

#include "src/base/macros.h"
#include "src/profiling/arch/cpu.h"

// Beside those that a call preserves: gcc's stack probes keep the frame's base in x11, and glibc's
// assembly keeps a return address in x15.
enum slot { PC, SP, FP, LR, X0, X11, X15, X19 };

const struct cpu_facts cpu = {
    .elf_machine = EM_AARCH64,
    .word_bytes = 8,
    .slot_count = REGISTER_SLOTS,
    .perf_registers = 1 | 1 << 11 | 1 << 15 | ((UINT64_C(2) << PERF_REG_ARM64_PC) - (1 << 19)),
    .perf_register_count = REGISTER_SLOTS,
    .callee_saved = 1 << FP | 0x3ff << X19,
    .code_address_mask = (UINT64_C(1) << 48) - 1,
    .call_bytes = 4,
    .result_slot = X0,
    .argument_slot = X0,
    .return_slot = LR,
    .context_slot = X19 + 9,
    .bytecode_slot = X19 + 9,
    .dwarf_numbers = {32, 31, 29, 30, 0, 11, 15, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28},
};

const struct cpu_facts *const cpu_32_bit = NULL;

// The kernel numbers registers as DWARF does, here and in a signal's context.
void cpu_read_perf_registers(const void *words, struct registers *registers) {
  registers->valid = REGISTER_BIT(REGISTER_SLOTS) - 1;
  for (int slot = 0; slot < REGISTER_SLOTS; slot++) {
    size_t index =
        __builtin_popcountll(cpu.perf_registers & ((UINT64_C(1) << cpu.dwarf_numbers[slot]) - 1));
    memcpy(&registers->values[slot], (const uint8_t *)words + 8 * index, 8);
  }
}

bool cpu_restore_signal_context(const struct stack_copy *stack, struct rule rule UNUSED,
                                bool is_32_bit UNUSED, struct registers *registers) {
  uint64_t saved =
               registers->values[SP] + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs),
           value;
  for (int slot = 0; slot < REGISTER_SLOTS; slot++) {
    if (!stack_read(stack, saved + UINT64_C(8) * cpu.dwarf_numbers[slot], &value)) return false;
    registers_set(registers, slot, value);
  }
  return true;
}

static struct rule in_link_register(int pushed_bytes) {
  return (struct rule){.kind = RULE_LINK_REGISTER, .base_offset = pushed_bytes};
}

// Go keeps the return address at the bottom of a frame.
struct rule cpu_rule_after_pushing(uint32_t bytes, bool is_32_bit UNUSED) {
  if (!bytes) return in_link_register(0);
  if (bytes > INT16_MAX) return (struct rule){.kind = RULE_NO_DATA};
  return (struct rule){.kind = RULE_FROM_SP,
                       .base_offset = bytes,
                       .return_offset = -(int)bytes,
                       .fp_words = RULE_FP_LOST};
}

#define SVC 0xd4000001
#define RET 0xd65f03c0
#define BR_X17 0xd61f0220
#define PUSH_X16_LR 0xa9bf7bf0
#define BRANCH_TARGET 0xd503245f
#define NOP 0xd503201f
#define SIGN_LR 0xd503233f
#define AUTHENTICATE_LR 0xd50323bf
#define CALL_X1 0xd63f0020
#define MOV_ZERO(register) (0xd2800000 | (register))
#define MOV_X8(number) (0xd2800008 | (number) << 5)

// The instruction so many after the address, from -4 to 3.
static uint32_t at(const struct code_window *code, int index) {
  uint32_t word;
  memcpy(&word, code->bytes + CODE_WINDOW_SIDE + 4 * index, sizeof word);
  return word;
}

enum call_kind cpu_call_before(const struct code_window *code, int64_t *distance) {
  uint32_t word = at(code, -1);
  if (word >> 26 == 0x25) {
    *distance = (int32_t)(word << 6) / 16 - 4;
    return CALL_DIRECT;
  }
  return (word & 0xfefff000) == 0xd63f0000 ? CALL_INDIRECT : CALL_NONE;  // With or without a key.
}

bool cpu_is_after_exec(const struct code_window *code) {
  return at(code, -1) == SVC && (at(code, -2) == MOV_X8(221) || at(code, -2) == MOV_X8(281));
}

bool cpu_clears_frame_pointer(const struct code_window *code) {
  return at(code, at(code, 0) == BRANCH_TARGET) == MOV_ZERO(29);
}

// Ordinary code has the same instructions, but is returned to only after a call.
static bool ends_fiber(const struct code_window *code) {
  int64_t distance;
  if (cpu_call_before(code, &distance) != CALL_NONE) return false;
  int start = at(code, 0) == BRANCH_TARGET || at(code, 0) == NOP;
  uint32_t first = at(code, start), second = at(code, start + 1);
  // makecontext() in glibc: `mov x0, x19`, and a branch on whether that is zero.
  if (first == 0xaa1303e0 && (second & 0xfe00001f) == 0xb4000000) return true;
  return at(code, -1) == RET && first == MOV_ZERO(0) && second >> 26 == 0x25;  // Boost's _exit(0).
}

bool cpu_rule_for_landing(const struct code_window *code, struct rule *rule) {
  bool ends_thread = at(code, -1) == CALL_X1 && at(code, 0) == MOV_X8(93) && at(code, 1) == SVC;
  bool is_root = ends_thread || ends_fiber(code);
  if (!is_root && (at(code, 0) != MOV_X8(139) || at(code, 1) != SVC)) return false;
  *rule = (struct rule){.kind = is_root ? RULE_ROOT : RULE_SIGNAL_RETURN};
  return true;
}

static bool pushes_frame_record(uint32_t word) { return (word & 0xffc07fff) == 0xa9807bfd; }

bool cpu_rule_for_instruction(const struct code_window *code, struct rule *rule) {
  if ((at(code, -1) == MOV_X8(139) && at(code, 0) == SVC) ||
      (at(code, -2) == MOV_X8(139) && at(code, -1) == SVC)) {
    *rule = (struct rule){.kind = RULE_SIGNAL_RETURN};
    return true;
  }
  if (at(code, -2) == MOV_X8(220) && at(code, -1) == SVC && at(code, 1) == RET) {  // musl's clone.
    *rule = (struct rule){.kind = RULE_NEW_THREAD};
    return true;
  }
  // A PLT stub is four instructions that end in a jump. The first stub pushes before those.
  for (int ahead = 0; ahead < 4; ahead++) {
    if (at(code, ahead) != BR_X17) continue;
    *rule = in_link_register(at(code, ahead - 4) == PUSH_X16_LR ? 16 : 0);
    return true;
  }
  uint32_t word = at(code, 0);
  if (word != RET && word != SIGN_LR && word != AUTHENTICATE_LR && word != PUSH_X16_LR &&
      !pushes_frame_record(word))
    return false;
  *rule = in_link_register(0);
  return true;
}

enum prologue cpu_scan_prologue(const uint8_t *code, size_t size, bool is_32_bit UNUSED) {
  enum prologue prologue = PROLOGUE_NONE;
  for (size_t offset = 0; offset + 4 <= size; offset += 4) {
    uint32_t word;
    memcpy(&word, code + offset, sizeof word);
    if ((word & 0xffc003ff) == 0x910003fd) return PROLOGUE_FRAME_POINTER;  // add x29, sp, N
    bool subtracts = (word & 0xff8003ff) == 0xd10003ff || (word & 0xffe003ff) == 0xcb2003ff;
    bool pushes = (word & 0x3bc003e0) == 0x298003e0 || (word & 0x3be00fe0) == 0x38000fe0;
    if (subtracts || pushes || word >> 26 == 0x25) prologue = PROLOGUE_OTHER;
  }
  return prologue;
}
