// Threads that block, and processes that fork, for a profiler that attaches later.
#include <pthread.h>
#include <sys/epoll.h>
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
CALLER(in_new_child, spin())
CALLER(in_grandchild, spin())

// A child from before the input and one from after it, which has a child too, work at once.
FRAME static void server(void) {
  int is_old_child = !fork();
  wait_for_input();
  if (is_old_child) {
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

// The operand is the number of threads.
FRAME static void busy(void) {
  enum { MOST = 1000 };
  pthread_t threads[MOST];
  long count = strtol(operands[0], NULL, 10) % MOST;
  for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, keep_busy, NULL);
  while (count--) pthread_join(threads[count], NULL);
}

MAIN(MODE(blocked), MODE(server), MODE(busy))
