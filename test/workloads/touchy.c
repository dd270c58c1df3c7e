// Programs that notice a tracer, or that a sampler by stopping may misjudge. Those that count print
// how many things went otherwise than they would have, and then how many there were.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"

FRAME static void work(long microseconds) {
  for (long end = now_us() + microseconds; now_us() < end;) {
    for (int i = 0; i < 200; i++) sink += i;
  }
}

static pid_t start_child(void) {
  pid_t child = fork();
  if (child < 0) exit(1);
  return child;
}

// The operand is a copy of this program, named "raised", that is set-uid or set-gid.
FRAME static void starts_raised(void) {
  long count = 0, failed = 0;
  for (long end = now_us() + budget_us; now_us() < end; count++) {
    int status;
    if (!start_child()) {
      work(count % 20 * 50);
      _exit(execle(operands[0], "first", "is_raised", "0", "", "last", NULL,
                   (char *[]){"A=b", NULL}));
    }
    failed += wait(&status) < 0 || status;
  }
  printf("%ld of %ld\n", failed, count);
}

// Runs the operands as a command, for guests that have no setpriv.
FRAME static void as_nobody(void) {
  enum { NOBODY = 65534 };
  if (!setgid(NOBODY) && !setuid(NOBODY)) execvp(operands[0], operands);
  exit(1);
}

// An operand may be empty, and the path is not the first argument.
FRAME static void is_raised(void) {
  char name[16] = "";
  prctl(PR_GET_NAME, name);
  exit((geteuid() == getuid() && getegid() == getgid()) || strcmp(name, "raised") != 0 ||
       *operands[0] || strcmp(operands[1], "last") != 0 || operands[2] ||
       strcmp(environ[0], "A=b") != 0 || environ[1]);
}

static _Atomic long interruptions;

static void *await_nothing(void *unused) {
  for (int loop = epoll_create1(0);;)
    interruptions += epoll_wait(loop, &(struct epoll_event){0}, 1, -1) < 0 && errno == EINTR;
  return unused;
}

// It ignores SIGCHLD, as by default, and works while its children end. The operand, if any, is how
// many MiB each has.
FRAME static void has_children(void) {
  long count = 0;
  static volatile char ballast[64 << 20];
  for (long at = 0; operands[0] && at < strtol(operands[0], NULL, 10) << 20; at += 4096)
    ballast[at] = 1;
  pthread_create(&(pthread_t){0}, NULL, await_nothing, NULL);
  for (long end = now_us() + budget_us; now_us() < end; count++) {
    if (!start_child()) _exit(usleep(count % 4 * 300));
    do work(200);
    while (!waitpid(-1, NULL, WNOHANG));
  }
  printf("%ld of %ld\n", interruptions, count);
}

__attribute__((weak)) int __lsan_do_recoverable_leak_check(void);

// Only its thread's stack leads to the block.
#define KEEPER(name)                      \
  FRAME static void *name(void *unused) { \
    void *volatile block = malloc(1);     \
    while (block) sink++;                 \
    return unused;                        \
  }

KEEPER(first_keeper)
KEEPER(second_keeper)

// For a build with AddressSanitizer. The operand says whether it "works" or "sleeps" between
// checks.
FRAME static void checks_for_leaks(void) {
  long count = 0, failed = 0;
  pthread_create(&(pthread_t){0}, NULL, first_keeper, NULL);
  pthread_create(&(pthread_t){0}, NULL, second_keeper, NULL);
  for (long end = now_us() + budget_us; now_us() < end; count++) {
    if (strcmp(operands[0], "works") == 0) {
      work(count % 20 * 100);
    } else {
      usleep(count % 20 * 100);
    }
    failed += __lsan_do_recoverable_leak_check() != 0;
  }
  printf("%ld of %ld\n", failed, count);
}

// The operand is the number of children that do nothing, beside the last.
FRAME static void crowd(void) {
  int ends[2];
  if (pipe(ends)) exit(1);
  for (long left = strtol(operands[0], NULL, 10); left--;)
    if (!start_child()) _exit(close(ends[1]) + (int)read(ends[0], &left, 1));
  pid_t last = start_child();
  if (!last) {
    chain();
    _exit(0);
  }
  waitpid(last, NULL, 0);
  close(ends[1]);
  while (wait(NULL) > 0) continue;
}

// Each prints its name, then how often it was called, and the microseconds that it took.
#define NAP(name)                                  \
  static long name##_count, name##_us;             \
  FRAME static void name(long microseconds) {      \
    long start = now_us();                         \
    usleep(microseconds);                          \
    name##_count++, name##_us += now_us() - start; \
  }
#define PRINT_NAP(name) printf(#name " %ld %ld\n", name##_count, name##_us)

NAP(nap)
NAP(other_nap)

// The operands are the microseconds of a nap, how many make a round, and those of another nap after
// each round. It ends with its CPU time.
FRAME static void naps(void) {
  long length = strtol(operands[0], NULL, 10), round = strtol(operands[1], NULL, 10),
       other_length = strtol(operands[2], NULL, 10);
  for (long end = now_us() + budget_us; now_us() < end;) {
    work(50);
    nap(length);
    if (other_length && nap_count % round == 0) other_nap(other_length);
  }
  PRINT_NAP(nap);
  PRINT_NAP(other_nap);
  printf("running 0 %ld\n", thread_time_us());
}

#define LOOP(name, rounds)                        \
  FRAME static void name(void) {                  \
    for (int i = 0; i < (rounds); i++) sink += i; \
  }

LOOP(after_call, 2000)
LOOP(before_call, 4000)
CALLER(brief_call, syscall(SYS_getppid))
CALLER(give_way, sched_yield())

FRAME static void long_call(int zeros) {
  static char bytes[1 << 18];
  sink += read(zeros, bytes, sizeof bytes);
}

// It makes a call every few microseconds, and gives up its CPU in some.
FRAME static void calls(void) {
  int zeros = open("/dev/zero", O_RDONLY);
  for (long end = thread_time_us() + budget_us; thread_time_us() < end; give_way()) {
    for (int i = 0; i < 64; i++) {
      brief_call();
      after_call();
      before_call();
      if (i % 2) long_call(zeros);
    }
  }
}

MAIN(MODE(as_nobody), MODE(starts_raised), MODE(is_raised), MODE(has_children), MODE(crowd),
     MODE(checks_for_leaks), MODE(naps), MODE(calls))
