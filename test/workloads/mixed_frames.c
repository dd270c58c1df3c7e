// x86-64 functions of which no rule can be derived, among others that keep a frame pointer. Build
// it with frame pointers and without CFI.
#include <sys/mman.h>

#include "frames.h"

// The depth at the call depends on the way there. Their labels are local, and leave no symbols.
#define TWO_DEPTHS                                                        \
  "push %rbx; mov %rsp, %rbx; test %rdi, %rdi; jz 1f; push $0; push $0\n" \
  "1: call *%rdi; mov %rbx, %rsp; pop %rbx\n"
void without_pointer(void (*callee)(void)) __asm__(".Lwithout_pointer");
void with_pointer(void (*callee)(void)) __asm__(".Lwith_pointer");
__asm__(".text\n.type neighbour, @function; neighbour: ret; .size neighbour, 1");
__asm__(".text\n.Lwithout_pointer:\n" TWO_DEPTHS "ret");
// Its two returns contradict each other, though the second is never reached.
__asm__(
    ".text\n.Lwith_pointer: push %rbp; mov %rsp, %rbp; test %rdi, %rdi; jz 1f\n"
    "call *%rdi; pop %rbp; 1: ret");

CALLER(keeps_none, without_pointer(spin))
CALLER(keeps_one, with_pointer(spin))

// Generated code that has no name and makes no frame: it counts its argument down.
FRAME static void generated_leaf(void) {
  void *code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, "\x48\xff\xcf\x75\xfb\xc3", 6);
  while (thread_time_us() < budget_us) ((void (*)(long))code)(1000000);
}

MAIN(MODE(keeps_none), MODE(keeps_one), MODE(generated_leaf))
