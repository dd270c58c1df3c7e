// pauses KIB MILLISECONDS: a thread reads the clock in a loop under so much stack. Prints the
// median of the pauses in that loop which are long enough to be interrupts, in nanoseconds.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "../../src/base/clock.h"

enum { SHORTEST_NS = 1500, LONGEST_NS = 400 * 1000, STEP_NS = 10 };

static uint64_t duration_ns, pause_count;
static uint32_t histogram[LONGEST_NS / STEP_NS];

static void *watch(void *bytes) {
  volatile char locals[*(size_t *)bytes];
  for (size_t i = 0; i < sizeof locals; i++) locals[i] = 1;
  uint64_t before_ns = clock_ns(CLOCK_MONOTONIC), end_ns = before_ns + duration_ns;
  for (uint64_t now_ns; (now_ns = clock_ns(CLOCK_MONOTONIC)) < end_ns; before_ns = now_ns) {
    if (now_ns - before_ns < SHORTEST_NS || now_ns - before_ns >= LONGEST_NS) continue;
    histogram[(now_ns - before_ns) / STEP_NS]++;
    pause_count++;
  }
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  size_t bytes = strtoul(argv[1], NULL, 10) * 1024, step = 0;
  duration_ns = strtoul(argv[2], NULL, 10) * NS_PER_MS;
  pthread_t thread;
  pthread_create(&thread, NULL, watch, &bytes);
  pthread_join(thread, NULL);
  for (uint64_t below = 0; (below += histogram[step]) < pause_count / 2;) step++;
  printf("%zu\n", step * STEP_NS);
  return 0;
}
