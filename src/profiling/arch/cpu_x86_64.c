#include <asm/perf_regs.h>
#include <elf.h>
#include <ucontext.h>

#include "src/base/macros.h"
#include "src/profiling/arch/cpu.h"

enum slot { RIP, RSP, RBP, RAX, RDX, RCX, RBX, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15 };

const struct cpu_facts cpu = {
    .elf_machine = EM_X86_64,
    .word_bytes = 8,
    .slot_count = REGISTER_SLOTS,
    .perf_registers = ((1 << (PERF_REG_X86_IP + 1)) - 1) | 0xff << PERF_REG_X86_R8,
    .perf_register_count = 17,
    .callee_saved = 1 << RBP | 1 << RBX | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15,
    .code_address_mask = UINT64_MAX,
    .call_bytes = 1,
    .result_slot = RAX,
    .argument_slot = RDI,
    .return_slot = RIP,
    .context_slot = R14,
    .bytecode_slot = R15,
    .dwarf_numbers = {16, 7, 6, 0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15},
};

const struct cpu_facts *const cpu_32_bit = &(const struct cpu_facts){
    .elf_machine = EM_386,
    .word_bytes = 4,
    .slot_count = R8,
    .callee_saved = 1 << RBP | 1 << RBX | 1 << RSI | 1 << RDI,
    .code_address_mask = UINT32_MAX,
    .dwarf_numbers = {8, 4, 5, 0, 2, 1, 3, 6, 7},
};

void cpu_read_perf_registers(const void *words, struct registers *registers) {
  static const uint8_t order[] = {RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, RIP,
                                  R8,  R9,  R10, R11, R12, R13, R14, R15};
  registers->valid = REGISTER_BIT(COUNT_OF(order)) - 1;
  for (size_t i = 0; i < COUNT_OF(order); i++) {
    memcpy(&registers->values[order[i]], (const uint8_t *)words + 8 * i, 8);
  }
}

// Where the registers are in the kernel's two kinds of 32-bit signal frame, once the handler has
// returned: after the signal's number; or after three arguments, a siginfo_t and the start of a
// ucontext_t. In both, four segment registers come first.
enum { PLAIN_CONTEXT_32 = 4 + 16, RT_CONTEXT_32 = 12 + 128 + 20 + 16 };

bool cpu_restore_signal_context(const struct stack_copy *stack, struct rule rule, bool is_32_bit,
                                struct registers *registers) {
  enum { SKIPPED = REGISTER_SLOTS };
  static const uint8_t order_32[] = {RDI, RSI, RBP, RSP, RBX, RDX, RCX, RAX, SKIPPED, SKIPPED, RIP};
  static const uint8_t order_64[] = {R8,  R9,  R10, R11, R12, R13, R14, R15, RDI,
                                     RSI, RBP, RBX, RDX, RAX, RCX, RSP, RIP};
  const uint8_t *order = is_32_bit ? order_32 : order_64;
  size_t word = cpu_of(is_32_bit)->word_bytes;
  uint64_t offset =
      is_32_bit ? (uint64_t)rule.base_offset : offsetof(ucontext_t, uc_mcontext.gregs);
  uint64_t saved = registers->values[RSP] + offset, value;
  for (size_t i = 0; i < (is_32_bit ? COUNT_OF(order_32) : COUNT_OF(order_64)); i++) {
    if (!stack_read_word(stack, saved + word * i, word, &value)) return false;
    if (order[i] != SKIPPED) registers_set(registers, order[i], value);
  }
  return true;
}

// The return address lies so many bytes above the stack pointer.
static struct rule above(uint32_t bytes, int fp_words, bool is_32_bit) {
  int word = cpu_of(is_32_bit)->word_bytes;
  if (bytes > RULE_MAX_BASE_OFFSET - 8) return (struct rule){.kind = RULE_NO_DATA};
  return (struct rule){.kind = RULE_FROM_SP,
                       .base_offset = bytes + word,
                       .return_offset = -word,
                       .fp_words = fp_words};
}

struct rule cpu_rule_after_pushing(uint32_t bytes, bool is_32_bit) {
  return above(bytes, bytes ? RULE_FP_LOST : RULE_FP_UNCHANGED, is_32_bit);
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

#define ENDBR "\xf3\x0f\x1e?"
#define SYSCALL_32 "\xcd\x80"
#define SYSCALL "\x0f\x05"
#define PUSH_GOT "\xff\x35????"
#define PUSH_NUMBER "\x68????"
#define PUSH_R11 "\x41\x53"
#define JUMP_GOT "\xff\x25"
#define PUSH_GOT_32 "\xff\xb3????"  // Position-independent 32-bit code has the GOT in ebx.
#define JUMP_GOT_32 "\xff\xa3"
#define MOV_ESP_EBP "\x89\xe5"
#define MOV_RSP_RBP "\x48" MOV_ESP_EBP

// An endbr instruction marks a place that an indirect jump may go to.
static int landing_pad_bytes(const struct code_window *code) { return AT(0, ENDBR) ? 4 : 0; }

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

bool cpu_clears_frame_pointer(const struct code_window *code) {
  int start = landing_pad_bytes(code);
  return AT(start, "\x31\xed") || AT(start, "\x48\x31\xed");
}

// Whether this is what runs when the first function of a fiber or of a thread returns.
static bool ends_stack(const struct code_window *code) {
  int start = landing_pad_bytes(code);
  if (code->is_32_bit) return AT(start, "\x8d\x24\x9c\x83\x3c\x24\0");  // glibc's makecontext().
  return AT(start, "\x48\x89\xdc\x48\x8b\x3c\x24") ||                   // The same.
         AT(start, "\x48\x31\xff\xe8????\xf4") ||  // Boost.Context and its copies: _exit(0).
         (BEFORE("\x41\xff\xd1") && AT(0, "\x89\xc7\x31\xc0\xb0\x3c" SYSCALL));  // musl's clone.
}

bool cpu_rule_for_landing(const struct code_window *code, struct rule *rule) {
  int start = landing_pad_bytes(code);
  if (ends_stack(code)) {
    *rule = (struct rule){.kind = RULE_ROOT};
  } else if (code->is_32_bit && AT(start, "\x58\xb8\x77\0\0\0" SYSCALL_32)) {
    *rule = (struct rule){.kind = RULE_SIGNAL_RETURN, .base_offset = PLAIN_CONTEXT_32};
  } else if (code->is_32_bit && AT(start, "\xb8\xad\0\0\0" SYSCALL_32)) {
    *rule = (struct rule){.kind = RULE_SIGNAL_RETURN, .base_offset = RT_CONTEXT_32};
  } else if (!code->is_32_bit &&
             (AT(start, "\x48\xc7\xc0\x0f\0\0\0" SYSCALL) || AT(start, "\xb8\x0f\0\0\0" SYSCALL))) {
    *rule = (struct rule){.kind = RULE_SIGNAL_RETURN};
  } else {
    return false;
  }
  return true;
}

// The words that a PLT stub has pushed so far, or -1. lld and mold give their stubs no CFI.
static int pushed_by_stub(const struct code_window *code, int start) {
  if (AT(start, JUMP_GOT) || AT(start, "\xf2" JUMP_GOT)) return BEFORE(PUSH_GOT) ? 2 : 0;
  if (code->is_32_bit && AT(start, JUMP_GOT_32)) return BEFORE(PUSH_GOT_32) ? 2 : 0;
  if (AT(start, PUSH_GOT JUMP_GOT) || AT(start, PUSH_GOT "\xf2" JUMP_GOT) ||
      (code->is_32_bit && AT(start, PUSH_GOT_32 JUMP_GOT_32)))
    return 1;
  if (AT(start, PUSH_R11 PUSH_GOT) || AT(start, "\x41\xbb????" JUMP_GOT) ||
      (code->is_32_bit && (AT(start, "\xb9????" JUMP_GOT) || AT(start, "\xb9????" JUMP_GOT_32))) ||
      AT(start, PUSH_NUMBER "\xe9") || AT(start, PUSH_NUMBER "\xf2\xe9")) {
    return 0;
  }
  return BEFORE(PUSH_NUMBER) && (AT(0, "\xe9") || AT(0, "\xf2\xe9")) ? 1 : -1;
}

// Whether the system call in glibc's or musl's clone() has just returned, to the parent or the
// child.
static bool is_after_clone(const struct code_window *code) {
  for (int offset = -9; offset <= 0; offset++) {
    if (AT(offset, SYSCALL "\x48\x85\xc0\x7c?\x74\x01\xc3")) return true;
    if (offset >= -4 && AT(offset, SYSCALL "\x85\xc0\x75?\x31\xed\x5f\x41\xff\xd1")) return true;
  }
  return false;
}

static bool is_in_signal_return(const struct code_window *code) {
  if (BEFORE("\x48\xc7\xc0\x0f\0\0\0") || BEFORE("\xb8\x0f\0\0\0")) return AT(0, SYSCALL);
  return BEFORE("\xc0\x0f\0\0\0" SYSCALL) || BEFORE("\xb8\x0f\0\0\0" SYSCALL);
}

bool cpu_rule_for_instruction(const struct code_window *code, struct rule *rule) {
  bool is_32_bit = code->is_32_bit;
  if (!is_32_bit && is_after_clone(code)) {
    *rule = (struct rule){.kind = RULE_NEW_THREAD};
    return true;
  }
  if (!is_32_bit && is_in_signal_return(code)) {
    *rule = (struct rule){.kind = RULE_SIGNAL_RETURN};
    return true;
  }
  int start = landing_pad_bytes(code), words = pushed_by_stub(code, start);
  if (AT(0, "\xc3") || AT(0, "\xf3\xc3") || AT(start, "\x55" MOV_RSP_RBP) ||
      AT(start, "\x55" MOV_ESP_EBP))
    words = 0;
  if (BEFORE("\x55") && (AT(0, MOV_RSP_RBP) || AT(0, MOV_ESP_EBP))) words = 1;
  if (words >= 0)
    *rule = above(words * cpu_of(is_32_bit)->word_bytes, RULE_FP_UNCHANGED, is_32_bit);
  return words >= 0;
}

// Looks for an instruction on whole registers, which in 64-bit code has a prefix.
static const uint8_t *find_on_words(const uint8_t *code, size_t size, const char *opcode,
                                    bool is_32_bit) {
  const char pattern[] = {0x48, opcode[0], opcode[1]};
  return memmem(code, size, pattern + is_32_bit, sizeof pattern - is_32_bit);
}

// Without decoding, a pattern may turn up inside another instruction. That errs towards
// PROLOGUE_OTHER, which ends the stack, or towards a step that is then checked.
enum prologue cpu_scan_prologue(const uint8_t *code, size_t size, bool is_32_bit) {
  const uint8_t *move = find_on_words(code, size, MOV_ESP_EBP, is_32_bit)
                            ?: find_on_words(code, size, "\x8b\xec", is_32_bit);
  if (move && memchr(code, 0x55, move - code)) return PROLOGUE_FRAME_POINTER;
  size_t start = size >= 4 && !memcmp(code, ENDBR, 3) ? 4 : 0;
  if (start < size && code[start] == 0x41) start++;
  bool pushes = start < size && (code[start] & 0xf8) == 0x50;
  bool subtracts = find_on_words(code, size, "\x83\xec", is_32_bit) ||
                   find_on_words(code, size, "\x81\xec", is_32_bit);
  return pushes || subtracts ? PROLOGUE_OTHER : PROLOGUE_NONE;
}
