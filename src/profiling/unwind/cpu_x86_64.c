#include <asm/perf_regs.h>
#include <elf.h>
#include <ucontext.h>

#include "src/base/macros.h"
#include "src/profiling/unwind/cpu.h"

enum slot { RIP, RSP, RBP, RAX, RDX, RCX, RBX, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15 };

const struct cpu_facts cpu = {
    .elf_machine = EM_X86_64,
    .perf_registers = ((1 << (PERF_REG_X86_IP + 1)) - 1) | 0xff << PERF_REG_X86_R8,
    .perf_register_count = 17,
    .callee_saved = 1 << RBP | 1 << RBX | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15,
    .code_address_mask = UINT64_MAX,
    .call_bytes = 1,
    .result_slot = RAX,
    .return_slot = RIP,
    .dwarf_numbers = {16, 7, 6, 0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15},
};

void cpu_read_perf_registers(const void *words, struct registers *registers) {
  static const uint8_t order[] = {RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, RIP,
                                  R8,  R9,  R10, R11, R12, R13, R14, R15};
  registers->valid = REGISTER_BIT(COUNT_OF(order)) - 1;
  for (size_t i = 0; i < COUNT_OF(order); i++) {
    memcpy(&registers->values[order[i]], (const uint8_t *)words + 8 * i, 8);
  }
}

bool cpu_restore_signal_context(const struct stack_copy *stack, struct registers *registers) {
  static const uint8_t order[] = {R8,  R9,  R10, R11, R12, R13, R14, R15, RDI,
                                  RSI, RBP, RBX, RDX, RAX, RCX, RSP, RIP};
  uint64_t saved = registers->values[RSP] + offsetof(ucontext_t, uc_mcontext.gregs), value;
  for (size_t i = 0; i < COUNT_OF(order); i++) {
    if (!stack_read(stack, saved + 8 * i, &value)) return false;
    registers_set(registers, order[i], value);
  }
  return true;
}

static struct rule above(uint32_t bytes, int fp_words) {
  if (bytes > RULE_MAX_BASE_OFFSET - 8) return (struct rule){.kind = RULE_NO_DATA};
  return (struct rule){
      .kind = RULE_FROM_SP, .base_offset = bytes + 8, .return_offset = -8, .fp_words = fp_words};
}

struct rule cpu_rule_after_pushing(uint32_t bytes) {
  return above(bytes, bytes ? RULE_FP_LOST : RULE_FP_UNCHANGED);
}

// Either `sub $8,%rsp; call; add $8,%rsp; ret` in 11 bytes, or `push %rbp; mov; call; pop; ret`
// in 8, each perhaps after an endbr64.
bool cpu_rule_for_python_trampoline(uint64_t size, uint64_t offset, struct rule *rule) {
  if (size != 8 && size != 11 && size != 12 && size != 15) return false;
  bool has_pushed = offset > (size >= 12 ? 4 : 0) && offset < size - 1;
  *rule = above(has_pushed ? 8 : 0, has_pushed && size % 4 == 0 ? -2 : RULE_FP_UNCHANGED);
  return true;
}

// In a pattern, '?' stands for any byte.
static bool matches(const struct code_window *code, int offset, const char *pattern, size_t size) {
  size_t start = CODE_WINDOW_SIDE + offset;
  if (start + size > sizeof code->bytes) return false;
  for (size_t i = 0; i < size; i++) {
    if (pattern[i] != '?' && (uint8_t)pattern[i] != code->bytes[start + i]) return false;
  }
  return true;
}
#define AT(offset, pattern) matches(code, offset, pattern, sizeof(pattern) - 1)
#define BEFORE(pattern) AT(1 - (int)sizeof(pattern), pattern)

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define SYSCALL "\x0f\x05"
#define PUSH_GOT "\xff\x35????"
#define PUSH_NUMBER "\x68????"
#define PUSH_R11 "\x41\x53"
#define JUMP_GOT "\xff\x25"
#define MOV_RSP_RBP "\x48\x89\xe5"

// The length of `call *operand`, from its ModRM byte and the one after it.
static int indirect_call_bytes(uint8_t modrm, uint8_t sib) {
  int mode = modrm >> 6, base = modrm & 7;
  if ((modrm >> 3 & 7) != 2) return 0;
  if (mode == 3) return 2;
  bool has_sib = base == 4, is_absolute = !mode && (has_sib ? sib & 7 : base) == 5;
  return 2 + has_sib + (mode == 1) + (mode == 2 || is_absolute ? 4 : 0);
}

enum call_kind cpu_call_before(const struct code_window *code, int64_t *distance) {
  const uint8_t *at = code->bytes + CODE_WINDOW_SIDE;
  if (at[-5] == 0xe8) {
    int32_t relative;
    memcpy(&relative, at - 4, sizeof relative);
    *distance = relative;
    return CALL_DIRECT;
  }
  for (int bytes = 2; bytes <= 7; bytes++) {
    if (at[-bytes] == 0xff && indirect_call_bytes(at[1 - bytes], at[2 - bytes]) == bytes) {
      return CALL_INDIRECT;
    }
  }
  return CALL_NONE;
}

bool cpu_is_after_exec(const struct code_window *code) {
  return BEFORE("\xb8\x3b\0\0\0" SYSCALL) || BEFORE("\xb8\x42\x01\0\0" SYSCALL);
}

bool cpu_rule_for_landing(const struct code_window *code, struct rule *rule) {
  int start = AT(0, ENDBR64) ? 4 : 0;
  if (AT(start, "\x48\xc7\xc0\x0f\0\0\0" SYSCALL) || AT(start, "\xb8\x0f\0\0\0" SYSCALL)) {
    *rule = (struct rule){.kind = RULE_SIGNAL_RETURN};
    return true;
  }
  // glibc's __start_context, under a function that makecontext() started.
  if (!AT(start, "\x48\x89\xdc\x48\x8b\x3c\x24")) return false;
  *rule = (struct rule){.kind = RULE_ROOT};
  return true;
}

// The bytes that a PLT stub has pushed so far, or -1. lld and mold give their stubs no CFI.
static int pushed_by_stub(const struct code_window *code, int start) {
  if (AT(start, JUMP_GOT) || AT(start, "\xf2" JUMP_GOT)) return BEFORE(PUSH_GOT) ? 16 : 0;
  if (AT(start, PUSH_GOT JUMP_GOT) || AT(start, PUSH_GOT "\xf2" JUMP_GOT)) return 8;
  if (AT(start, PUSH_R11 PUSH_GOT) || AT(start, "\x41\xbb????" JUMP_GOT) ||
      AT(start, PUSH_NUMBER "\xe9") || AT(start, PUSH_NUMBER "\xf2\xe9")) {
    return 0;
  }
  return BEFORE(PUSH_NUMBER) && (AT(0, "\xe9") || AT(0, "\xf2\xe9")) ? 8 : -1;
}

bool cpu_rule_for_instruction(const struct code_window *code, struct rule *rule) {
  for (int offset = -9; offset <= 0; offset++) {
    if (!AT(offset, SYSCALL "\x48\x85\xc0\x7c?\x74\x01\xc3")) continue;
    *rule = above(0, RULE_FP_UNCHANGED);
    rule->kind = RULE_NEW_THREAD;
    return true;
  }
  if (BEFORE("\x48\xc7\xc0\x0f\0\0\0") || BEFORE("\x0f\0\0\0" SYSCALL) ||
      (BEFORE("\xb8\x0f\0\0\0") && AT(0, SYSCALL))) {
    *rule = (struct rule){.kind = RULE_SIGNAL_RETURN};
    return true;
  }
  int start = AT(0, ENDBR64) ? 4 : 0, pushed = pushed_by_stub(code, start);
  if (AT(0, "\xc3") || AT(0, "\xf3\xc3") || AT(start, "\x55" MOV_RSP_RBP)) pushed = 0;
  if (BEFORE("\x55") && AT(0, MOV_RSP_RBP)) pushed = 8;
  if (pushed >= 0) *rule = above(pushed, RULE_FP_UNCHANGED);
  return pushed >= 0;
}

// Without decoding, a pattern may turn up inside another instruction. That errs towards
// PROLOGUE_OTHER, which ends the stack, or towards a step that is then checked.
enum prologue cpu_scan_prologue(const uint8_t *code, size_t size) {
  const uint8_t *move = memmem(code, size, MOV_RSP_RBP, 3);
  if (!move) move = memmem(code, size, "\x48\x8b\xec", 3);
  if (move && memchr(code, 0x55, move - code)) return PROLOGUE_FRAME_POINTER;
  size_t start = size >= 4 && !memcmp(code, ENDBR64, 4) ? 4 : 0;
  if (start < size && code[start] == 0x41) start++;
  bool pushes = start < size && (code[start] & 0xf8) == 0x50;
  bool subtracts = memmem(code, size, "\x48\x83\xec", 3) || memmem(code, size, "\x48\x81\xec", 3);
  return pushes || subtracts ? PROLOGUE_OTHER : PROLOGUE_NONE;
}
