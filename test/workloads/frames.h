// What the workloads share: functions that stay frames of their own, and a way to use CPU time.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__clang__)
#define FRAME __attribute__((noinline, used))
#else
#define FRAME __attribute__((noipa, used))
#endif

// After a call, this keeps it from becoming a jump.
#define STAY() __asm__ volatile("" ::: "memory")

#if !defined(TURNS_BETWEEN_CLOCKS)
#define TURNS_BETWEEN_CLOCKS 50000
#endif

static volatile unsigned long sink;
static long budget_us = 600L * 1000 * 1000;

static inline __attribute__((always_inline)) long thread_time_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline long now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

FRAME static void spin(void) {
  for (long end = thread_time_us() + budget_us; thread_time_us() < end;) {
    for (int i = 0; i < TURNS_BETWEEN_CLOCKS; i++) sink += i;
  }
}

// NOLINTNEXTLINE(misc-no-recursion)
FRAME static void recurse(int depth) {
  if (depth) {
    recurse(depth - 1);
  } else {
    spin();
  }
  STAY();
}

#define CALLER(name, call)       \
  FRAME static void name(void) { \
    call;                        \
    STAY();                      \
  }

CALLER(inner, recurse(2))
CALLER(outer, inner())
CALLER(chain, outer())

static char **operands;

struct mode {
  const char *name;
  void (*run)(void);
};

#define MODE(function) \
  { #function, function }

// Defines main, for: PROGRAM MODE [MILLISECONDS [OPERAND]...]
#define MAIN(...)                                                           \
  int main(int argc, char **argv) {                                         \
    static const struct mode modes[] = {MODE(chain), __VA_ARGS__};          \
    if (argc > 2) budget_us = strtol(argv[2], NULL, 10) * 1000;             \
    operands = argv + (argc > 2 ? 3 : argc);                                \
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) { \
      if (strcmp(argv[1], modes[i].name) != 0) continue;                    \
      modes[i].run();                                                       \
      return 0;                                                             \
    }                                                                       \
    return 2;                                                               \
  }
