// Stacks that the kernel's own copy cannot hold: deep ones, ones with gaps, and ones in two places.
// PROGRAM MODE MILLISECONDS [FRAMES [BYTES_EACH]]
#include <linux/bpf.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "frames.h"

enum { ROOMY_BYTES = 16 << 20 };

#ifdef LARGE_VARIABLES
static __thread volatile char variables[4 << 20];
#else
static __thread volatile char variables[1];
#endif

static void (*leaf)(void) = spin;

// Only the ends of each frame are touched.
// NOLINTNEXTLINE(misc-no-recursion)
FRAME static void descend(long frames, size_t bytes) {
  volatile char locals[bytes];
  locals[0] = variables[0];
  if (frames > 1) {
    descend(frames - 1, bytes);
  } else {
    leaf();
  }
  sink += locals[0];
}

FRAME static void on_main(void) {
  descend(strtol(operands[0], NULL, 10), strtoul(operands[1], NULL, 10));
  STAY();
}

FRAME static void *thread_body(void *run) {
  ((void (*)(void))run)();
  return NULL;
}

static void in_thread(void (*run)(void)) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, ROOMY_BYTES);
  pthread_create(&thread, &attributes, thread_body, (void *)run);
  pthread_join(thread, NULL);
}
CALLER(on_thread, in_thread(on_main))

#if defined(__GLIBC__)
FRAME static void on_fiber(void) {
  static ucontext_t caller, callee;
  getcontext(&callee);
  // All around it is resident, as in a busy heap.
  char *heap = memset(malloc(2 * (size_t)ROOMY_BYTES), 1, 2 * (size_t)ROOMY_BYTES);
  callee.uc_stack = (stack_t){.ss_sp = heap, .ss_size = ROOMY_BYTES};
  callee.uc_link = &caller;
  makecontext(&callee, on_main, 0);
  swapcontext(&caller, &callee);
}
#else
static void on_fiber(void) { abort(); }  // musl has no makecontext.
#endif

FRAME static void handler(int number) {
  spin();
  sink += number;
}
CALLER(interrupted, raise(SIGUSR1))

static void take_signal(stack_t stack) {
  sigaltstack(&stack, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
  leaf = interrupted;
  on_main();
}
static char signal_stack[256 * 1024];
CALLER(in_handler, take_signal((stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}))
CALLER(in_threads_handler, in_thread(in_handler))
CALLER(in_disarmed_handler,
       take_signal((stack_t){signal_stack, INT32_MIN /* SS_AUTODISARM */, sizeof signal_stack}))
FRAME static void in_handler_within_stack(void) {
  char stack[100 * 1000];
  take_signal((stack_t){.ss_sp = stack + 3, .ss_size = sizeof stack - 3});
  STAY();
}

// To a copy, a page that cannot be read is as one that was swapped out.
static char *outer_frame;
FRAME static void hide_outer_frame(void) {
  size_t page = getpagesize();
  char *start = outer_frame - (uintptr_t)outer_frame % page;
  mprotect(start, page, PROT_NONE);
  spin();
  mprotect(start, page, PROT_READ | PROT_WRITE);
}
FRAME static void hidden(void) {
  outer_frame = __builtin_frame_address(0);
  leaf = hide_outer_frame;
  descend(4, 40000);
  STAY();
}
CALLER(under_hidden_page, hidden())

// The kernel runs no BPF program on a CPU while that changes a map.
FRAME static void changes_map(void) {
  static char value[1 << 20];
  union bpf_attr create = {{BPF_MAP_TYPE_ARRAY, sizeof(int), sizeof value, .max_entries = 1}};
  int key = 0, map = (int)syscall(SYS_bpf, BPF_MAP_CREATE, &create, sizeof create);
  union bpf_attr update;
  memset(&update, 0, sizeof update);
  update.map_fd = map;
  update.key = (uintptr_t)&key;
  update.value = (uintptr_t)value;
  for (long end = thread_time_us() + budget_us; thread_time_us() < end;)
    if (syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &update, sizeof update)) abort();
}

MAIN(MODE(on_main), MODE(on_thread), MODE(on_fiber), MODE(in_handler), MODE(in_threads_handler),
     MODE(in_disarmed_handler), MODE(in_handler_within_stack), MODE(under_hidden_page),
     MODE(changes_map))
