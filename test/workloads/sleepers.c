// Threads that block, and processes that fork, for a profiler that attaches later.
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"

// Exits with 3 if the wait is interrupted, as it would be by a stop of the thread.
FRAME static void wait_for_input(void) {
  int poller = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event);
  if (epoll_wait(poller, &event, 1, -1) < 0) _exit(3);
  STAY();
}

FRAME static void *wait_for_ever(void *unused) {
  pause();
  STAY();
  return unused;
}

FRAME static void *keep_busy(void *unused) {
  spin();
  return unused;
}

// One thread waits until there is input, and another for ever.
FRAME static void blocked(void) {
  pthread_create(&(pthread_t){0}, NULL, wait_for_ever, NULL);
  wait_for_input();
  chain();
  STAY();
}

CALLER(in_old_child, spin())
CALLER(in_old_grandchild, spin())
CALLER(in_new_child, spin())
CALLER(in_grandchild, spin())

// A child from before the input and one from after it, each with a child, work at once.
FRAME static void server(void) {
  int is_old_child = !fork(), is_old_grandchild = is_old_child && !fork();
  wait_for_input();
  if (is_old_grandchild) {
    in_old_grandchild();
  } else if (is_old_child) {
    in_old_child();
  } else if (fork()) {
    chain();
  } else if (fork()) {
    in_new_child();
  } else {
    in_grandchild();
  }
  while (wait(NULL) > 0) continue;
}

enum { PAGE_BYTES = 64 * 1024 };  // The largest of any machine.

FRAME static void touch_pages(volatile char *pages, size_t count) {
  for (size_t i = 0; i < count; i++) pages[i * PAGE_BYTES] = 1;
}

static char *map_pages(size_t count) {
  char *pages =
      mmap(NULL, count * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(pages, count * PAGE_BYTES, MADV_NOHUGEPAGE);
  return pages;
}

// Forks workers until the operand names a file. It has so many pages that a fork is nearly always
// going on. At the input, each worker has 64 page faults in touch_pages.
FRAME static void forks_until(void) {
  enum { OWN_PAGES = 32 * 1024, MOST_WORKERS = 300 };
  touch_pages(map_pages(OWN_PAGES), OWN_PAGES);
  for (int i = 0; i < MOST_WORKERS && access(operands[0], F_OK); i++) {
    if (fork()) continue;
    char *pages = map_pages(64);
    touch_pages(pages, 0);  // For the page of its code.
    wait_for_input();
    touch_pages(pages, 64);
    _exit(0);
  }
  while (wait(NULL) > 0) continue;
}

// The operand is the number of threads.
FRAME static void busy(void) {
  enum { MOST = 1000 };
  pthread_t threads[MOST];
  long count = strtol(operands[0], NULL, 10) % MOST;
  for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, keep_busy, NULL);
  while (count--) pthread_join(threads[count], NULL);
}

MAIN(MODE(blocked), MODE(server), MODE(forks_until), MODE(busy))
