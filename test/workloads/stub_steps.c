// Takes one page fault at each instruction of a PLT stub, in the call that binds it and in the
// next. A timer hardly ever hits those. It prints how many there were. It is for x86-64.
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "frames.h"

#if defined(__x86_64__)
enum { TRAP_FLAG = 0x100, PAGE_BYTES = 4096, MAX_STEPS = 256 };

// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*): the linker defines them.
extern const char __executable_start[], etext[], __start_stepped[], __stop_stepped[];

static volatile char *pages;
static volatile size_t steps;
static volatile int is_done;

FRAME static void fault_in_stub(void) { pages[PAGE_BYTES * (steps++ % MAX_STEPS)] = 1; }

FRAME static void on_step(int number, siginfo_t *info, void *context) {
  (void)number, (void)info;
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs, pc = registers[REG_RIP];
  if (pc >= (greg_t)__executable_start && pc < (greg_t)etext &&
      (pc < (greg_t)__start_stepped || pc >= (greg_t)__stop_stepped))
    fault_in_stub();
  if (is_done) registers[REG_EFL] &= ~TRAP_FLAG;
  STAY();
}

FRAME __attribute__((section("stepped"))) static void calls(void) {
  __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
  sink += getppid();
  sink += getppid();
  is_done = 1;
  STAY();
}

int main(void) {
  size_t bytes = (size_t)MAX_STEPS * PAGE_BYTES;
  pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
  steps = 0;  // So that its own page faults now.
  calls();
  printf("%zu\n", steps);
  (void)operands;
}
#endif
