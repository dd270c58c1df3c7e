// Allocates one byte in a signal handler at each instruction of a few functions, and prints how
// many there were. An emulator's timer never hits the middle of a prologue. It is for arm64.
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "frames.h"

#define STEPPED FRAME __attribute__((section("stepped")))
#define BREAKPOINT 0xd4200000

// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*): the linker defines them.
extern uint32_t __start_stepped[], __stop_stepped[];

static uint32_t *place, original;
static void *volatile kept;
static volatile int steps;

FRAME static void use(volatile char *bytes) { sink += *bytes; }

STEPPED static void leaf_with_locals(int count) {
  volatile char locals[64] = {0};
  sink += locals[count];
}

STEPPED static void saves_registers(int count) {
  volatile char locals[5000];
  unsigned long first = sink, second = sink, third = sink;
  locals[0] = 0;
  use(locals);
  sink = first * count + second * third;
}

STEPPED static void exits_early(int count) {
  if (__builtin_expect(!count, 0)) {
    sink = 3;
    return;
  }
  use("");
  sink += count;
}

STEPPED static void ends_in_jump(int count) {
  use("");
  use(&"ab"[count]);
}

STEPPED static void grows(int count) {
  volatile char locals[count + 1];
  locals[0] = 0;
  use(locals);
  STAY();
}

FRAME static void caller(int count) {
  leaf_with_locals(count);
  saves_registers(count);
  exits_early(count);
  ends_in_jump(count);
  grows(count);
  STAY();
}

CALLER(both_ways, (caller(0), caller(1)))

static void put(uint32_t instruction) {
  *place = instruction;
  __builtin___clear_cache((char *)place, (char *)(place + 1));
}

FRAME static void on_trap(int number) {
  (void)number;
  put(original);
  kept = malloc(1);
  steps++;
}

int main(void) {
  char *page = (char *)__start_stepped - (uintptr_t)__start_stepped % getpagesize();
  if (mprotect(page, (char *)__stop_stepped - page, PROT_READ | PROT_WRITE | PROT_EXEC)) return 1;
  sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_trap}, NULL);
  for (place = __start_stepped; place < __stop_stepped; place++) {
    original = *place;
    put(BREAKPOINT);
    both_ways();
    put(original);
  }
  printf("steps: %d\n", steps);
  (void)operands;
}
