// Allocates on stacks that are not a thread's own, next to memory that cannot be read:
// other_stacks MODE. Each mode calls `allocate` ROUNDS times.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "frames.h"

#define CHECK(condition) ((condition) ? (void)0 : (puts("failed: " #condition), exit(1)))

enum { ROUNDS = 1024, STACKS = 4, BYTES = 32 * 1024, READ_WRITE = PROT_READ | PROT_WRITE };

static void *volatile kept;

CALLER(allocate, kept = malloc(100))
CALLER(body, allocate())

static char *map_at(char *place, size_t bytes) {
  char *memory =
      mmap(place, bytes, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

// Unlike munmap, this lets nobody else take the place.
static void forbid(char *place, size_t bytes) { CHECK(!mprotect(place, bytes, PROT_NONE)); }

static char *page_above(char *place) { return place + (-(uintptr_t)place & (getpagesize() - 1)); }

static void run_coroutine(char *stack) {
  ucontext_t scheduler, coroutine;
  CHECK(!getcontext(&coroutine));
  coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = BYTES};
  coroutine.uc_link = &scheduler;
  makecontext(&coroutine, body, 0);
  CHECK(!swapcontext(&scheduler, &coroutine));
}

static void handle(int signal) {
  if (signal) body();  // NOLINT(*-signal-handler,cert-sig30-c)
  STAY();
}

static void run_handler(char *stack) {
  CHECK(!sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = BYTES}, NULL));
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
  raise(SIGUSR1);
}

static void (*run_on)(char *stack) = run_coroutine;

// Each stack is used while those above it are there, and again when they have gone.
static void *use_and_free(void *stacks) {
  for (int round = 0; round < ROUNDS / (2 * STACKS); round++) {
    CHECK(!mprotect(stacks, (size_t)STACKS * BYTES, READ_WRITE));
    for (int turn = 2 * STACKS - 1; turn >= 0; turn--) {
      char *stack = (char *)stacks + (size_t)(turn % STACKS) * BYTES;
      run_on(stack);
      if (turn < STACKS) forbid(stack, BYTES);
    }
  }
  CHECK(!mprotect(stacks, (size_t)STACKS * BYTES, READ_WRITE));
  return NULL;
}

static void in_thread(void *(*work)(void *), void *argument, char *stack, size_t bytes) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  CHECK(!stack || !pthread_attr_setstack(&attributes, stack, bytes));
  CHECK(!pthread_create(&thread, &attributes, work, argument) && !pthread_join(thread, NULL));
}

// The thread's own stack, which the program supplies, lies just above the others.
static void below_thread(void) {
  size_t others = (size_t)STACKS * BYTES, own = sysconf(_SC_THREAD_STACK_MIN) + BYTES;
  char *memory = map_at(NULL, others + own);
  in_thread(use_and_free, memory, memory + others, own);
}

static void signal_stacks(void) {
  run_on = run_handler;
  below_thread();
}

static void *use_local_array(void *unused) {
  char array[(STACKS + 2) * BYTES];
  return use_and_free(page_above(array)) ?: unused;
}

static void inside_main(void) { use_local_array(NULL); }
static void inside_thread(void) { in_thread(use_local_array, NULL, NULL, 0); }

static void near_main(void) {
  use_and_free(map_at(page_above(__builtin_frame_address(0)) - (1 << 20), (size_t)STACKS * BYTES));
}

static atomic_bool is_done;

static void *map_and_unmap(void *stack) {
  while (!is_done) {
    forbid(stack, BYTES);
    map_at(stack, BYTES);
  }
  return NULL;
}

// As under a scheduler with several threads, the next stack comes and goes during the copy.
static void racing(void) {
  char *stacks = map_at(NULL, (size_t)2 * BYTES);
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, map_and_unmap, stacks + BYTES));
  for (int round = 0; round < ROUNDS; round++) run_coroutine(stacks);
  is_done = true;
  pthread_join(thread, NULL);
}

// The guard is each page of a local array in turn, on the stack that allocates.
FRAME static void guarded_array(void) {
  char array[6 * BYTES];
  size_t page_bytes = getpagesize(), pages = sizeof array / page_bytes - 1;
  for (size_t round = 0; round < ROUNDS; round++) {
    char *guard = page_above(array) + round % pages * page_bytes;
    forbid(guard, page_bytes);
    body();
    CHECK(!mprotect(guard, page_bytes, READ_WRITE));
  }
}

MAIN(MODE(below_thread), MODE(signal_stacks), MODE(inside_main), MODE(inside_thread),
     MODE(near_main), MODE(racing), MODE(guarded_array))
