// crowd PROCESSES THREADS PATHS ROUNDS: a fixed amount of work. Each process runs after the one
// before, and its threads share the rounds. A round takes one of so many call paths, 24 deep.
#include <pthread.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"

static long paths, rounds_each;

typedef uint64_t step(uint64_t path, int depth);
static step *const steps[4];

#define STEP(name, factor)                                               \
  FRAME static uint64_t name(uint64_t path, int depth) {                 \
    if (depth) return (factor)*steps[path % 4](path / 4, depth - 1) + 1; \
    for (int i = 0; i < 10000; i++) path = path * path + (factor);       \
    return path;                                                         \
  }

STEP(north, 3)
STEP(east, 5)
STEP(south, 7)
STEP(west, 9)
static step *const steps[4] = {north, east, south, west};

FRAME static void *work(void *unused) {
  unsigned seed = gettid();
  for (long i = 0; i < rounds_each; i++)
    sink = north(rand_r(&seed) % paths * 0x9e3779b97f4a7c15, 23);
  return unused;
}

int main(int argc, char **argv) {
  if (argc != 5) return 2;
  long processes = strtol(argv[1], NULL, 10), threads = strtol(argv[2], NULL, 10);
  paths = strtol(argv[3], NULL, 10);
  rounds_each = strtol(argv[4], NULL, 10) / processes / threads;
  for (; processes--; wait(NULL)) {
    if (fork()) continue;
    for (long i = 0; i < threads; i++) pthread_create(&(pthread_t){0}, NULL, work, NULL);
    pthread_exit(NULL);
  }
  return 0;
}
