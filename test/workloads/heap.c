// Allocations whose sizes and call paths the tests know: heap MODE [ARGUMENT]...
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "frames.h"

#define CHECK(condition) ((condition) ? (void)0 : (puts("failed: " #condition), exit(1)))
// A function that allocates, and keeps its frame meanwhile.
#define SITE(name, call)           \
  FRAME static void *name(void) {  \
    void *volatile block = (call); \
    return block;                  \
  }

static void *volatile kept;
static volatile size_t too_much = SIZE_MAX / 2;

static void *aligned(size_t size) {
  void *block = NULL;
  CHECK(!posix_memalign(&block, 64, size) && (uintptr_t)block % 64 == 0);
  return block;
}

SITE(by_malloc, malloc(101))
SITE(by_calloc, calloc(2, 51))
SITE(by_realloc, realloc(kept, 103))
SITE(by_reallocarray, reallocarray(kept, 8, 13))
SITE(by_posix_memalign, aligned(105))
SITE(by_aligned_alloc, aligned_alloc(64, 128))
SITE(by_memalign, memalign(64, 107))
SITE(by_valloc, valloc(108))
SITE(by_strdup, strdup(operands[0]))
SITE(resized, malloc(50))
SITE(not_resized, malloc(60))
SITE(freed, malloc(70))

static void exact(void) {
  by_malloc(), by_calloc(), by_posix_memalign(), by_aligned_alloc(), by_memalign(), by_valloc(),
      by_strdup();
  kept = resized(), by_realloc();
  kept = resized(), by_reallocarray();
  kept = not_resized();
  CHECK(!realloc(kept, too_much) && !reallocarray(kept, too_much, 4) && !malloc(too_much));
  errno = EDOM;
  free(freed());
  CHECK(errno == EDOM);
}

SITE(leak_small, malloc(64))
SITE(leak_large, malloc(1 << 20))
SITE(churn, malloc(1024))

static void estimates(void) {
  for (int i = 0; i < 1 << 20; i++) {
    leak_small();
    if (i % 16 == 0) free(churn());
    if (i < 64) leak_large();
  }
}

static void peak(void) {
  void *blocks[] = {leak_large(), leak_large()};
  free(blocks[0]), free(blocks[1]);
  leak_small();
}

SITE(passed_around, malloc(200))
static _Atomic(void *) slots[64];

// Most blocks are resized and freed by another thread than the one that made them.
FRAME static void *swap_blocks(void *rounds) {
  for (uintptr_t i = 0; i < (uintptr_t)rounds; i++) {
    void *volatile block = atomic_exchange(&slots[i * 7 % 64], passed_around());
    free(block && i % 3 == 0 ? realloc(block, 900) : block);
  }
  return NULL;
}

FRAME static void *allocate_alone(void *rounds) {
  void *own[256] = {0};
  for (uintptr_t i = 0; i < (uintptr_t)rounds; i++) {
    free(own[i % 256]);
    own[i % 256] = malloc(16 + i * 2654435761 % 497);
  }
  for (int i = 0; i < 256; i++) free(own[i]);
  return NULL;
}

static void in_threads(void *(*work)(void *), void (*meanwhile)(void)) {
  pthread_t threads[4];
  void *rounds = (void *)strtoul(operands[1], NULL, 10);  // NOLINT(performance-no-int-to-ptr)
  for (int i = 0; i < 4; i++) CHECK(!pthread_create(&threads[i], NULL, work, rounds));
  if (meanwhile) meanwhile();
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  for (int i = 0; i < 64; i++) free(slots[i]);
}

SITE(in_parent, malloc(300))
SITE(in_child, malloc(301))
SITE(in_raw_child, malloc(302))

static void await_child(pid_t pid) {
  int status = 1;
  CHECK(waitpid(pid, &status, 0) == pid && !status);
}

static void fork_often(void) {
  for (int i = 0; i < 50; i++) {
    pid_t pid = fork();
    if (!pid) _exit(!in_child());
    await_child(pid);
  }
}

// libc runs no handler for the raw fork.
static void family(void) {
  kept = in_parent();
  pid_t pid = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (!pid) free(kept), _exit(!in_raw_child());
  await_child(pid);
  in_threads(swap_blocks, fork_often);
  execl("/proc/self/exe", "successor", "exact", NULL);
}

FRAME static void from_plugin(void) { kept = malloc(400); }

static void plugins(void) {
  for (int i = 0; i < 20; i++) {
    void *library = dlopen(operands[1 + i % 2], RTLD_NOW);
    CHECK(library);
    ((void (*)(void (*)(void)))dlsym(library, i % 2 ? "entry_b" : "entry_a"))(from_plugin);
    dlclose(library);
  }
}

SITE(before_main, malloc(500))
SITE(after_main, malloc(501))
SITE(on_coroutine, malloc(502))
SITE(without_descriptors, malloc(503))
SITE(in_handler, malloc(504))
__attribute__((constructor)) static void begin(void) { before_main(); }
__attribute__((destructor)) static void end(void) { after_main(); }
FRAME static void coroutine_body(void) { kept = on_coroutine(); }
static void handle(int signal) {
  kept = signal ? in_handler() : NULL;
}  // NOLINT(*-signal-handler,cert-sig30-c)

// NOLINTNEXTLINE(misc-no-recursion)
FRAME static void *deep(void *levels) {
  volatile char locals[1000] = {0};
  kept = levels ? deep((char *)levels - 1) : malloc(505);
  return locals[0] ? NULL : kept;
}

// The coroutine's stack ends at a page that cannot be read.
static void edges(void) {
  enum { BYTES = 64 * 1024 };
  static ucontext_t caller, coroutine;
  char *memory = mmap(NULL, 2 * BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(!mprotect(memory, BYTES, PROT_READ | PROT_WRITE) && !getcontext(&coroutine));
  coroutine.uc_stack = (stack_t){.ss_sp = memory, .ss_size = BYTES};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, coroutine_body, 0);
  swapcontext(&caller, &coroutine);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle}, NULL);
  raise(SIGUSR1);
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, deep, (void *)150) && !pthread_join(thread, NULL));
  CHECK(open("/dev/null", O_RDONLY) == 3);
  syscall(SYS_close_range, 0, ~0U, 0);
  without_descriptors();
  CHECK(open("/dev/null", O_RDONLY) == 0);
}

SITE(first, malloc(1000))
SITE(second, malloc(2000))
SITE(straddling, malloc(77777))  // slow_malloc.c holds this size back.
static void *straddle(void *unused) { return straddling() ?: unused; }

// Writes over the start of the ring, as a stray pointer might.
static void scribble(void) {
  char line[256];
  FILE *maps = fopen("/proc/self/maps", "r");
  while (maps && fgets(line, sizeof line, maps)) {
    char *dash, *start = (char *)strtoul(line, &dash, 16);  // NOLINT(performance-no-int-to-ptr)
    if (strstr(line, "memfd:tperf-heap") && strtoul(dash + 1, NULL, 16) - (uintptr_t)start > 65536)
      memset(start + 65536, 0x55, 8192);
  }
}

// Allocates 10 bytes under each of 2^levels stacks.
// NOLINTNEXTLINE(misc-no-recursion)
FRAME static void branch_out(int levels) {
  if (levels) {
    branch_out(levels - 1);
    STAY();
    branch_out(levels - 1);
  } else {
    kept = malloc(10);
  }
  STAY();
}

static void use_memory_without_malloc(void) {
  CHECK(mmap(NULL, 80 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
             0) != MAP_FAILED);
}

// Takes a letter at a time, and echoes it when done.
static void serve(void) {
  pthread_t thread = 0;
  for (char order; read(0, &order, 1) == 1; CHECK(write(1, &order, 1) == 1)) {
    if (order == '1') kept = first();
    if (order == '2') second();
    if (order == 'f') free(kept);
    if (order == 's') pthread_create(&thread, NULL, straddle, NULL);
    if (order == 'j') pthread_join(thread, NULL);
    if (order == 'x') scribble();
    if (order == 'b') branch_out(10);
    if (order == 'p') peak();
    if (order == 'u') use_memory_without_malloc();
    if (order == 'k') raise(SIGKILL);
    for (int i = 0; order == 'm' && i < 100000; i++) free(churn());
  }
}

int main(int argc, char **argv) {
  CHECK(argc > 1);
  operands = argv + 1;
  if (!strcmp(argv[1], "exact")) exact();
  if (!strcmp(argv[1], "estimates")) estimates();
  if (!strcmp(argv[1], "peak")) peak();
  if (!strcmp(argv[1], "threads")) in_threads(swap_blocks, NULL);
  if (!strcmp(argv[1], "loop")) in_threads(allocate_alone, NULL);
  if (!strcmp(argv[1], "family")) family();
  if (!strcmp(argv[1], "plugins")) plugins();
  if (!strcmp(argv[1], "edges")) edges();
  if (!strcmp(argv[1], "serve")) serve();
  return 0;
}
