// x86-64 code that no compiler would write, or that none has described.
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "frames.h"

// Defines `void NAME_code(void (*callee)(void))`, and a mode NAME that calls spin through it.
#define ASSEMBLY(name, body)                                                                \
  void name##_code(void (*callee)(void));                                                   \
  __asm__(".text\n.type " #name "_code, @function\n" #name "_code:\n" body "\n.size " #name \
          "_code, . - " #name "_code");                                                     \
  CALLER(name, name##_code(spin))

ASSEMBLY(base_in_rbx,
         ".cfi_startproc; push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx, -16\n"
         "mov %rsp, %rbx; .cfi_def_cfa_register rbx; sub $200, %rsp; and $-64, %rsp; call *%rdi\n"
         "mov %rbx, %rsp; pop %rbx; .cfi_def_cfa rsp, 8; ret; .cfi_endproc")

ASSEMBLY(return_in_r12,
         ".cfi_startproc; xchg %r12, (%rsp); .cfi_register rip, r12; .cfi_offset r12, -8\n"
         "push %rax; .cfi_adjust_cfa_offset 8; call *%rdi; pop %rax; .cfi_adjust_cfa_offset -8\n"
         "xchg %r12, (%rsp); .cfi_restore rip; .cfi_restore r12; ret; .cfi_endproc")

// The base is read from the stack: DW_CFA_def_cfa_expression {breg7 0; deref; plus_uconst 8}.
ASSEMBLY(base_in_memory,
         ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register rax; sub $100, %rsp\n"
         "and $-32, %rsp; mov %rax, (%rsp); .cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, 8\n"
         "call *%rdi; mov (%rsp), %rsp; .cfi_def_cfa rsp, 8; ret; .cfi_endproc")

// Its base is rsp + 16 by a detour, over most of the operations that compilers never use:
// breg7 0; lit6; neg; abs; lit2; div; lit7; lit4; mod; lit20; rot; swap; minus; plus; dup; bra 1;
// not; const1s -16; lit2; shra; plus; over; drop; skip 1; not; plus.
ASSEMBLY(base_by_a_detour,
         ".cfi_startproc; push $0; .cfi_escape 0x0f, 32, 0x77, 0, 0x36, 0x1f, 0x19, 0x32, 0x1b, "
         "0x37, 0x34, 0x1d, 0x44, 0x17\n"
         ".cfi_escape 0x16, 0x1c, 0x22, 0x12, 0x28, 1, 0, 0x20, 0x09, 0xf0, 0x32, 0x26, 0x22, "
         "0x14, 0x13, 0x2f, 1, 0, 0x20, 0x22\n"
         "call *%rdi; pop %rax; .cfi_def_cfa rsp, 8; ret; .cfi_endproc")

// Each of these has a rule on which libunwind crashes, for a register that no caller needs.
#define PITFALL(name, cfi)                                                      \
  ASSEMBLY(name, ".cfi_startproc; push $0; .cfi_escape 0x0f, 2, 0x77, 16\n" cfi \
                 "\ncall *%rdi; pop %rax; .cfi_def_cfa rsp, 8; ret; .cfi_endproc")
PITFALL(distant_register, ".cfi_register rax, 1 << 30")
// The value of rax: lit1; const1u 63; shl; const1s -1; div.
PITFALL(overflowing_division, ".cfi_escape 0x16, 0, 7, 0x31, 0x08, 63, 0x24, 0x09, 0xff, 0x1b")

ASSEMBLY(frame_pointer_only, "push %rbp; mov %rsp, %rbp; sub $32, %rsp; call *%rdi; leave; ret")

ASSEMBLY(undescribed, "sub $40, %rsp; call *%rdi; add $40, %rsp; ret")

// The rest of those without CFI hold a decoy: a true return address, which a wrong rule would take.
FRAME static void *return_address(void) { return __builtin_return_address(0); }
static void *decoy __attribute__((used));
FRAME __attribute__((constructor)) static void wrong_caller(void) {
  decoy = return_address();
  STAY();
}
#define DECOY "push decoy(%rip)\n"

ASSEMBLY(tail_call, DECOY "call *%rdi; pop %rax; lea return_address(%rip), %rax; jmp *%rax")

// No direct jump leads to the call.
ASSEMBLY(jump_table, DECOY DECOY DECOY
         "lea 1f(%rip), %rax; jmp *%rax\n"
         "1: call *%rdi; add $24, %rsp; ret")

// What follows its last call would return from a smaller frame.
ASSEMBLY(no_return, DECOY DECOY DECOY "call *%rdi; xor %edi, %edi; call _exit@PLT; pop %rax; ret")

// It grows its frame on only one of two ways to the call.
ASSEMBLY(with_alloca, "push %rbp; mov %rsp, %rbp; test %rdi, %rdi; jz 1f\n" DECOY
                      "mov $8, %eax; sub %rax, %rsp; 1: call *%rdi; leave; ret")

// No rule is true of these. In the first, the depth at the call depends on the way there. The
// second has its base in another register.
ASSEMBLY(two_depths, "push %rbx; mov %rsp, %rbx; test %rdi, %rdi; jz 1f\n" DECOY DECOY
                     "1: call *%rdi; mov %rbx, %rsp; pop %rbx; ret")
ASSEMBLY(hidden_base, "push %rbx; mov %rsp, %rbx; test %rdi, %rdi; jz 1f\n" DECOY DECOY
                      "and $-16, %rsp; 1: call *%rdi; mov %rbx, %rsp; pop %rbx; ret")

// Its rule is right, but what it returns to made no call.
ASSEMBLY(
    planted_return,
    "push %rax; lea 1f(%rip), %rax; push %rax; lea 2f(%rip), %rax; jmp *%rax\n1: pop %rax; ret\n"
    "2: push %rax; call *%rdi; pop %rax; ret")

// These forget a push, so that their CFI leads to a zero, and to code that made no call. The
// instructions of the first two tell the truth. Those of the others tell nothing.
#define ZERO "push $0\n"
#define CODE "lea inner+1(%rip), %rax; push %rax\n"
#define FAULTY(name, push, pop) \
  ASSEMBLY(name, ".cfi_startproc\n" push "call *%rdi\n" pop "; ret; .cfi_endproc")
FAULTY(forgets_zero, ZERO, "pop %rax")
FAULTY(forgets_code, CODE, "pop %rax")
FAULTY(faulty_to_zero, ZERO, "mov $8, %eax; add %rax, %rsp")
FAULTY(faulty_to_code, CODE, "mov $8, %eax; add %rax, %rsp")

// Taken at its word, the CFI of these costs a gigabyte or more: for a register, and for remembered
// states. Their epilogues keep a rule from being derived instead.
#define GREEDY(name, cfi)                                                  \
  ASSEMBLY(name, ".cfi_startproc; push $0; .cfi_adjust_cfa_offset 8\n" cfi \
                 "\ncall *%rdi; mov $8, %eax; add %rax, %rsp; ret; .cfi_endproc")
GREEDY(huge_register, ".cfi_undefined 1 << 26")
GREEDY(many_states, ".cfi_undefined 200; .rept 300000; .cfi_escape 0x0a; .endr")

// Each of its frames takes an expression that counts to 10,000.
ASSEMBLY(
    slow_expression,
    ".cfi_startproc; push $0\n"
    ".cfi_escape 0x0f, 12, 0x0a, 0x10, 0x27, 0x31, 0x1c, 0x12, 0x28, 0xfa, 0xff, 0x13, 0x77, 16\n"
    "call *%rdi; pop %rax; ret; .cfi_endproc")

FRAME static void slow_frames(void) {
  static int depth;
  slow_expression_code(++depth < 1900 ? slow_frames : spin);
  STAY();
}

void restorer(void);
__asm__(".text\nnop\nrestorer: mov $15, %eax; syscall");

FRAME static void handler(int number) {
  spin();
  sink += number;
}

FRAME static void own_restorer(void) {
  enum { HAS_RESTORER = 0x04000000 };
  uintptr_t action[] = {(uintptr_t)handler, HAS_RESTORER, (uintptr_t)restorer, 0};
  syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, 8);
  sink += raise(SIGUSR1);
}

// Runs generated code. Its operands are formats for the lines of its map, given the address: one
// for before each of two rounds.
FRAME static void generated(void) {
  void *code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  for (size_t round = 0; round < 2; round++) {
    void *function = memcpy((char *)code + 64 * round, "\x55\x48\x89\xe5\xff\xd7\x5d\xc3", 8);
    FILE *map = operands[0] ? fopen(path, "a") : NULL;
    if (map) fprintf(map, operands[round], function);
    if (map) fclose(map);
    ((void (*)(void (*)(void)))function)(spin);
  }
}

MAIN(MODE(base_in_rbx), MODE(return_in_r12), MODE(base_in_memory), MODE(frame_pointer_only),
     MODE(undescribed), MODE(faulty_to_zero), MODE(faulty_to_code), MODE(own_restorer),
     MODE(generated), MODE(huge_register), MODE(many_states), MODE(slow_frames),
     MODE(base_by_a_detour), MODE(distant_register), MODE(overflowing_division), MODE(tail_call),
     MODE(jump_table), MODE(no_return), MODE(with_alloca), MODE(two_depths), MODE(hidden_base),
     MODE(planted_return), MODE(forgets_zero), MODE(forgets_code))
