// raw_calls MODE [PROGRAM]: calls that notice any frame between them and the kernel, and starts of
// a program where the stack is small or shared. Each mode prints "done", itself or by the program.
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"

static void start_program(void) {
  execl(operands[0], operands[0], NULL);
  _exit(127);
}

static void await_child(void) {
  int status;
  if (wait(&status) < 0 || status) exit(1);
}

#if defined(__x86_64__)
// The child returns from syscall() by the word at the top of its new stack.
static void raw_clone(void) {
  static _Alignas(16) void (*stack[8192])(void);
  stack[8190] = start_program;
  syscall(SYS_clone, CLONE_VM | CLONE_VFORK | SIGCHLD, &stack[8190], 0, 0, 0);
  await_child();
}

void restorer(void);
__asm__(".text\nrestorer: mov $15, %edi; jmp syscall@PLT");
#else
// The parent returns by its link register, whatever the child has written on their stack.
static void raw_clone(void) {
  if (!syscall(SYS_clone, CLONE_VM | CLONE_VFORK | SIGCHLD, 0, 0, 0, 0)) start_program();
  await_child();
}

void restorer(void);
__asm__(".text\nrestorer: mov x0, 139; b syscall");
#endif

static void count_signal(int number) { sink += number; }

static void raw_sigreturn(void) {
  enum { HAS_RESTORER = 0x04000000 };
  uintptr_t action[] = {(uintptr_t)count_signal, HAS_RESTORER, (uintptr_t)restorer, 0};
  syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, 8);
  if (!raise(SIGUSR1) && sink == SIGUSR1) puts("done");
}

// Only the sixth argument makes this call valid.
static void raw_futex(void) {
  uint32_t word = 0;
  if (!syscall(SYS_futex, &word, FUTEX_WAKE_BITSET, 1, NULL, NULL, 1) &&
      syscall(SYS_futex, &word, FUTEX_WAKE_BITSET, 1, NULL, NULL, 0) < 0)
    puts("done");
}

static void after_vfork(void) {
  if (!vfork()) start_program();  // NOLINT(*vfork,*Vfork)
  await_child();
}

static void start_in_handler(int number) {
  (void)number;
  start_program();
}

// The stack has 4 KiB beyond what the kernel needs, and a guard below.
static void in_handler(void) {
  size_t page = getpagesize(), bytes = sysconf(_SC_MINSIGSTKSZ) + 4096;
  char *stack =
      mmap(NULL, page + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(stack, page, PROT_NONE);
  sigaltstack(&(stack_t){stack + page, .ss_size = bytes}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = start_in_handler, .sa_flags = SA_ONSTACK},
            NULL);
  sink += raise(SIGUSR1);
}

static void *spawn(void *environment) {
  pid_t child;
  posix_spawn(&child, operands[0], NULL, NULL, operands, environment);
  await_child();
  return NULL;
}

// Its pointers alone would not fit the thread's stack.
static void huge_environment(void) {
  static char *environment[50000];
  size_t count = 0;
  for (; environ[count]; count++) environment[count] = environ[count];
  while (count < 49999) environment[count++] = "A=b";
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, (size_t)128 * 1024);
  pthread_attr_setguardsize(&attributes, (size_t)1024 * 1024);
  pthread_create(&thread, &attributes, spawn, environment);
  pthread_join(thread, NULL);
}

MAIN(MODE(raw_clone), MODE(raw_sigreturn), MODE(raw_futex), MODE(after_vfork), MODE(in_handler),
     MODE(huge_environment))
