// Call paths that take an unwinder through each kind of frame.
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "frames.h"

#define UNTIL_SPENT for (long end = thread_time_us() + budget_us; thread_time_us() < end;)

// Most of these samples fall in a prologue or an epilogue.
FRAME static long tiny(long value) { return value + 1; }
FRAME static long saves_registers(long a, long b, long c) {
  long first = tiny(a), second = tiny(b);
  return tiny(c) * first + second * a + b;
}
FRAME static void prologues(void) {
  UNTIL_SPENT for (long i = 0; i < 20000; i++) sink += saves_registers(i, i + 1, i + 2);
}

FRAME static void plt(void) {
  static const char *volatile text = "a";
  UNTIL_SPENT for (int i = 0; i < 100000; i++) sink += strlen(text);
}

FRAME static void vdso(void) {
  struct timespec now;
  UNTIL_SPENT for (int i = 0; i < 10000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME static _Noreturn void never_returns(void) {
  spin();
  _exit(0);
}
FRAME static void ends_in_call(void) { never_returns(); }

// An aligned frame of a size that varies has its base in an expression.
FRAME static void realigned(size_t size) {
  _Alignas(128) volatile char fixed[128] = {1};
  volatile char varying[size];
  varying[0] = fixed[0];
  spin();
  sink += varying[0];
}
CALLER(expression, realigned(100 + sink))

static void install(int number, void (*handler)(int), int flags) {
  sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}
FRAME static void second_handler(int number) {
  spin();
  sink += number;
}
FRAME static void first_handler(int number) {
  raise(SIGUSR2);
  sink += number;
}
FRAME static void signals(void) {
  install(SIGUSR1, first_handler, 0);
  install(SIGUSR2, second_handler, SA_SIGINFO);
  sink += raise(SIGUSR1);
}
FRAME static void signal_stack(void) {
  static char stack[256 * 1024];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  install(SIGUSR2, second_handler, SA_ONSTACK);
  sink += raise(SIGUSR2);
}

#if defined(__GLIBC__)
CALLER(coroutine_body, outer())
FRAME static void coroutine(void) {
  static char stack[256 * 1024];
  static ucontext_t caller, callee;
  getcontext(&callee);
  callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  callee.uc_link = &caller;
  makecontext(&callee, coroutine_body, 0);
  swapcontext(&caller, &callee);
}
#else
static void coroutine(void) { abort(); }  // musl has no makecontext.
#endif

// Two callers take turns above 200 KiB of frames that are alike. The leaf tells which is true.
// NOLINTNEXTLINE(misc-no-recursion)
FRAME static void wide(int depth, void (*leaf)(void)) {
  volatile char locals[2048];
  locals[0] = 0;
  if (depth) {
    wide(depth - 1, leaf);
  } else {
    leaf();
  }
  sink += locals[0];
}
CALLER(leaf_a, spin())
CALLER(leaf_b, spin())
CALLER(caller_a, wide(100, leaf_a))
CALLER(caller_b, wide(100, leaf_b))
FRAME static void deep(void) {
  long rounds = budget_us / 10000;
  for (budget_us = 5000; rounds--; caller_b()) caller_a();
}
CALLER(kib_20, wide(10, leaf_a))

// The kernel's copy ends at a page that was never touched.
FRAME static void untouched(void) {
  volatile char locals[512 * 1024];
  locals[0] = 0;
  spin();
  sink += locals[0];
}

static inline __attribute__((always_inline)) void inlined_twice(void) {
  spin();  // The tests look for this line.
  STAY();
}
static inline __attribute__((always_inline)) void inlined_once(void) { inlined_twice(); }
CALLER(inlines, inlined_once())

FRAME static void no_system_calls(void) {
  for (;;) sink++;
}

FRAME static void secret(void) {
  volatile char word[64];
  for (size_t i = 0; i < sizeof word; i++) word[i] = "swordfish"[i % 9];
  spin();
  sink += word[0];
}

FRAME static void kernel(void) {
  static char block[1 << 20];
  int zeros = open("/dev/zero", O_RDONLY);
  UNTIL_SPENT sink += read(zeros, block, sizeof block);
}

FRAME static void faults(void) {
  enum { BYTES = 1 << 20 };
  UNTIL_SPENT {
    char *pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < BYTES; i += 4096) pages[i] = 1;
    munmap(pages, BYTES);
  }
}

// Its number is MiB.
FRAME static void grow(void) {
  size_t bytes = (size_t)budget_us / 1000 << 20;
  char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(pages, bytes, MADV_NOHUGEPAGE);
  for (size_t i = 0; i < bytes; i += 4096) pages[i] = 1;
}

// Its number is how many times.
FRAME static void ask_parent(void) {
  for (long i = 0; i < budget_us / 1000; i++) sink += getppid();
}

CALLER(waits_once, usleep(budget_us))
CALLER(waits_often, for (int i = 0; i < 50; i++) usleep(1000))
FRAME static void waits(void) {
  waits_once();
  waits_often();
  STAY();
}

MAIN(MODE(prologues), MODE(plt), MODE(vdso), MODE(ends_in_call), MODE(expression), MODE(signals),
     MODE(signal_stack), MODE(coroutine), MODE(deep), MODE(kib_20), MODE(untouched), MODE(inlines),
     MODE(secret), MODE(kernel), MODE(faults), MODE(grow), MODE(ask_parent), MODE(waits),
     MODE(no_system_calls))
