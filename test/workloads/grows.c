// Grows in known ways, for heap profiles. Each mode first prints "ready".
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "frames.h"

#define KIB 1024L
#define MIB (1024 * KIB)
#define CHECK(condition) ((condition) ? (void)0 : (printf("wrong: " #condition "\n"), exit(1)))

static void *volatile kept;
static _Atomic bool is_over;

static void say_ready(void) { (void)(puts("ready"), fflush(stdout)); }

static bool has_input(int wait_ms) {
  int count = poll(&(struct pollfd){.events = POLLIN}, 1, wait_ms);
  CHECK(count >= 0);
  return count;
}

#define MAP(bytes, touched, flags)                                                             \
  (char *)memset(mmap(NULL, bytes, PROT_READ | PROT_WRITE, (flags) | MAP_ANONYMOUS, -1, 0), 1, \
                 touched)

CALLER(keeps_blocks, for (int i = 0; i < 16; i++) kept = memset(malloc(4 * KIB), 1, 4 * KIB))
CALLER(keeps_mapping, kept = MAP(128 * KIB, 128 * KIB, MAP_PRIVATE))  // maps
CALLER(churn, for (int i = 0; i < 2000; i++) free(kept = malloc(64)))
CALLER(fill_cache, for (int i = 0; i < 128; i++) kept = memset(malloc(4 * KIB), 1, 4 * KIB))

// By 19 MiB a second, whether or not it has had a CPU. A third of that is by malloc.
FRAME static void steadily(void) {
  enum { TURN_US = 10000 };
  fill_cache();
  say_ready();
  for (long due = now_us(), end = due + budget_us; due < end; due += TURN_US) {
    keeps_blocks();
    keeps_mapping();
    churn();
    if (due > now_us()) usleep(due - now_us());
  }
}

static char *region;
CALLER(reserves, kept = MAP(1024 * MIB, 1, MAP_PRIVATE | MAP_NORESERVE))
CALLER(uses_3_of_64, kept = MAP(64 * MIB, 3 * MIB, MAP_PRIVATE))
CALLER(unmaps_2_of_8, munmap(MAP(8 * MIB, 8 * MIB, MAP_PRIVATE) + 3 * MIB, 2 * MIB))
CALLER(gives_back_5_of_8, madvise(MAP(8 * MIB, 8 * MIB, MAP_PRIVATE), 5 * MIB, MADV_DONTNEED))
CALLER(unmaps_all, munmap(MAP(8 * MIB, 8 * MIB, MAP_PRIVATE), 8 * MIB))
CALLER(maps_4, region = MAP(4 * MIB, 4 * MIB, MAP_PRIVATE))
CALLER(remaps_to_10, memset(mremap(region, 4 * MIB, 10 * MIB, MREMAP_MAYMOVE), 1, 10 * MIB))
CALLER(shares_2, kept = MAP(2 * MIB, 2 * MIB, MAP_SHARED))
CALLER(breaks_7, memset(sbrk(9 * MIB), 1, 9 * MIB); sbrk(-2 * MIB))
CALLER(mallocs_12, kept = memset(malloc(12 * MIB), 1, 12 * MIB))
CALLER(is_covered, region = MAP(2 * MIB, 2 * MIB, MAP_PRIVATE))
CALLER(covers_2,
       memset(mmap(region, 2 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), 1,
              2 * MIB))

// With an operand, it waits for input before, and ends by _exit.
FRAME static void regions(void) {
  say_ready();
  if (*operands) has_input(-1);
  reserves();
  uses_3_of_64();
  unmaps_2_of_8();
  gives_back_5_of_8();
  unmaps_all();
  maps_4();
  remaps_to_10();
  shares_2();
  breaks_7();
  mallocs_12();
  is_covered();
  covers_2();
  if (*operands) _exit(0);
}

FRAME static void *uses_malloc(void *unused) {
  char *blocks[64] = {0};
  for (unsigned i = 0; !is_over; i++) {
    char **block = &blocks[i % 64];
    CHECK(!*block || **block == (char)(i - 64));
    if (i % 3) free(*block);
    *block = i % 3 ? malloc(i * 7919 % 3000 + 1) : realloc(*block, i * 31 % 200000 + 1);
    **block = (char)i;
  }
  return unused;
}

FRAME static void *uses_dlopen(void *unused) {
  while (!is_over) {
    void *library = dlopen("libresolv.so.2", RTLD_LAZY);
    CHECK(library && dlsym(library, "ns_get16") && !dlclose(library));
  }
  return unused;
}

FRAME static void *uses_fork(void *unused) {
  for (int status; !is_over; usleep(2000)) {
    pid_t child = fork();
    if (!child) free(kept = malloc(100000)), _exit(7);
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) &&
          WEXITSTATUS(status) == 7);
  }
  return unused;
}

// Its whole state is in registers, those for vectors too.
FRAME static double sum_series(void) {
  typedef double vector __attribute__((vector_size(32)));
  vector sum = {0}, term = {1, 2, 3, 4};
  for (int i = 0; i < 200000; i++, term += 0.25) sum += 1 / term;
  return sum[0] + sum[1] * sum[2] - sum[3];
}

FRAME static void *computes(void *unused) {
  errno = EDOM;
  for (double right = sum_series(); !is_over;) CHECK(sum_series() == right && errno == EDOM);
  return unused;
}

// No thread ever rests, so one is taken in the middle of its work. SIGTERM ends it.
static void on_signal(int number) { is_over = number; }

FRAME static void busy(void) {
  void *(*const jobs[])(void *) = {uses_malloc, uses_dlopen, uses_fork, computes};
  pthread_t threads[4];
  size_t count = sizeof jobs / sizeof *jobs;
  signal(SIGTERM, on_signal);
  for (size_t i = 1; i < count; i++) pthread_create(&threads[i], NULL, jobs[i], NULL);
  say_ready();
  uses_malloc(NULL);
  for (size_t i = 1; i < count; i++) pthread_join(threads[i], NULL);
  puts("right");
}

// The same with one thread, whose registers must come back.
FRAME static void alone(void) {
  signal(SIGTERM, on_signal);
  say_ready();
  computes(NULL);
  puts("right");
}

#define CHECK_NAP(condition)                             \
  do {                                                   \
    long start_us = now_us();                            \
    CHECK(condition);                                    \
    CHECK(now_us() - start_us >= nap_ms * 1000L - 4000); \
    keeps_blocks();                                      \
  } while (0)

// One thread, which is nearly always in a wait that a signal would cut.
FRAME static void take_naps(int nap_ms) {
  struct timespec nap = {0, nap_ms * 1000000L};
  int pair[2], events = epoll_create1(0);
  sigset_t none;
  sigemptyset(&none);
  CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
  setsockopt(*pair, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, nap_ms * 1000L},
             sizeof(struct timeval));
  for (say_ready(); !has_input(0);) {
    CHECK_NAP(!nanosleep(&nap, NULL));
    CHECK_NAP(!epoll_wait(events, &(struct epoll_event){0}, 1, nap_ms));
    CHECK_NAP(!poll(NULL, 0, nap_ms));
    CHECK_NAP(read(*pair, &(char){0}, 1) < 0 && errno == EAGAIN);
    CHECK_NAP(sigtimedwait(&none, NULL, &nap) < 0 && errno == EAGAIN);
  }
  puts("right");
}

CALLER(naps, take_naps(40))
CALLER(short_naps, take_naps(1))  // Each has only just begun, so any of them may be stopped.

// It prints how long its one sleep has taken, in milliseconds.
FRAME static void one_sleep(void) {
  long start_us = now_us();
  say_ready();
  CHECK(!usleep(budget_us));
  printf("%ld\n", (now_us() - start_us) / 1000);
}

// It never leaves a stack that has no room for us.
FRAME static void in_coroutine(void) {
  static char stack[16 * KIB];
  ucontext_t context;
  say_ready();
  getcontext(&context);
  context.uc_stack = (stack_t){stack, .ss_size = sizeof stack};
  makecontext(&context, spin, 0);
  setcontext(&context);
}

// A server whose second worker starts when there is input.
CALLER(first_worker, while (!usleep(10000)) keeps_blocks())
CALLER(second_worker, while (!usleep(10000)) keeps_blocks())

FRAME static void workers(void) {
  if (!fork()) first_worker();
  say_ready();
  has_input(-1);
  if (!fork()) second_worker();
  pause();
}

// Each table has stored malloc and free before any attach. Its blocks have many sizes, so an
// address seldom comes again.
enum { TABLES = 5000 };
static struct table {
  void *(*volatile make)(size_t);
  void (*volatile drop)(void *);
  void *item;
} * tables[TABLES];

FRAME static void replaces_item(struct table *table) {
  table->drop(table->item);
  table->item = malloc(16 + random() % (4 * KIB));
}

CALLER(leaks_by_pointer, kept = tables[0]->make(4 * KIB))

// tperf replaces the last of these first. Then most of those that it has found can no longer be
// written, and those before them still can.
enum { PAGE_POINTERS = 64 * KIB / sizeof(void *), WRITABLE = 100 };
static void *volatile *pointers;

static void *protects_pointers(void *unused) {
  volatile uintptr_t hidden = ~(uintptr_t)pointers[3 * PAGE_POINTERS - 1];
  while (~(uintptr_t)pointers[3 * PAGE_POINTERS - 1] == hidden) continue;
  CHECK(!mprotect((void *)(pointers + PAGE_POINTERS), PAGE_POINTERS * sizeof *pointers, PROT_READ));
  return unused;
}

FRAME static void loses_pointers(void) {
  pointers = (void *)MAP(3 * PAGE_POINTERS * sizeof *pointers, 1, MAP_PRIVATE);
  for (int i = 0; i < 3 * PAGE_POINTERS; i++)
    if (i < WRITABLE || i >= 2 * PAGE_POINTERS - WRITABLE) pointers[i] = (void *)free;
  pthread_t thread;
  pthread_create(&thread, NULL, protects_pointers, NULL);
  say_ready();
  has_input(-1);
  for (int i = 0; i < WRITABLE; i++) CHECK(pointers[i] == (void *)free);
  puts("right");
}

FRAME static void stores_pointers(void) {
  for (int i = 0; i < TABLES; i++)
    *(tables[i] = malloc(sizeof **tables)) = (struct table){malloc, free, NULL};
  say_ready();
  has_input(-1);
  for (int i = 0; i < 40 * TABLES; i++) replaces_item(tables[random() % TABLES]);
  for (int i = 0; i < TABLES; i++) {
    CHECK(tables[i]->drop == free);
    tables[i]->drop(tables[i]->item);
    leaks_by_pointer();
  }
  puts("right");
}

FRAME static void fills_old_block(void) {
  kept = malloc(256 * MIB);
  say_ready();
  has_input(-1);
  memset(kept, 1, 256 * MIB);
  sleep(1);
}

// It prints the longest time for which it did not run, in microseconds.
FRAME static void watches_clock(void) {
  long longest_us = 0;
  signal(SIGTERM, on_signal);
  say_ready();
  for (long last_us = now_us(), time_us; !is_over; last_us = time_us) {
    time_us = now_us();
    if (time_us - last_us > longest_us) longest_us = time_us - last_us;
  }
  printf("%ld\n", longest_us);
}

// One call makes all the blocks, and each 64th is kept. That is 16 MiB of 1 GiB.
FRAME static void *take_block(void) { return kept = malloc(KIB); }
CALLER(drops_block, free(take_block()))
CALLER(keeps_block, take_block())
CALLER(leaks_alone, kept = malloc(KIB))

FRAME static void leaks_among_churn(void) {
  say_ready();
  has_input(-1);
  for (long i = 0; i < MIB; i++) {
    (i % 64 ? drops_block : keeps_block)();
    if (i % 256 == 0) leaks_alone();
  }
}

FRAME static void *allocates(void *unused) {
  for (unsigned i = 0; i < 10 * 1000 * 1000; i++) {
    void *volatile block = malloc(16 + i % 256);
    free(block);
  }
  return unused;
}

// So many threads allocate when there is input.
FRAME static void timed(void) {
  pthread_t threads[64];
  long count = strtol(*operands, NULL, 10) % 64;
  say_ready();
  has_input(-1);
  long start_us = now_us();
  for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, allocates, NULL);
  for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
  printf("took %ld\n", now_us() - start_us);
}

MAIN(MODE(timed), MODE(leaks_among_churn), MODE(steadily), MODE(regions), MODE(busy), MODE(alone),
     MODE(naps), MODE(stores_pointers), MODE(loses_pointers), MODE(fills_old_block),
     MODE(short_naps), MODE(one_sleep), MODE(in_coroutine), MODE(workers), MODE(watches_clock))
