// Threads that wait: for nothing, for each other, or between pieces of work. The first modes print
// "ready" once they all do.
#include <pthread.h>
#include <unistd.h>

#include "frames.h"

static pthread_mutex_t mutexes[3];
static pthread_barrier_t barrier;

static pthread_t start(void *(*body)(void *), void *argument) {
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 17);
  if (pthread_create(&thread, &attributes, body, argument)) exit(1);
  return thread;
}

static void say_ready(void) {
  usleep(200000);
  puts("ready");
  fflush(stdout);
}

FRAME static void *take_two(void *first) {
  pthread_mutex_lock(first);
  pthread_barrier_wait(&barrier);
  pthread_mutex_lock(mutexes + ((pthread_mutex_t *)first - mutexes + 1) % 3);
  return NULL;
}

FRAME static void *take_one(void *mutex) {
  pthread_mutex_lock(mutex);
  return NULL;
}

// Three threads wait in a circle, on the operand's kind of mutex. A fourth waits for one of them.
FRAME static void circle(void) {
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  if (!strcmp(operands[0], "recursive")) pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
  if (!strcmp(operands[0], "robust")) pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  pthread_barrier_init(&barrier, NULL, 4);
  for (int i = 0; i < 3; i++) pthread_mutex_init(&mutexes[i], &kind);
  for (int i = 0; i < 3; i++) start(take_two, &mutexes[i]);
  pthread_barrier_wait(&barrier);
  pthread_t outsider = start(take_one, mutexes);
  say_ready();
  pthread_join(outsider, NULL);
}

FRAME static void abandoned(void) {
  pthread_join(start(take_one, mutexes), NULL);
  say_ready();
  take_one(mutexes);
}

FRAME static void *idle(void *unused) {
  pause();
  return unused;
}

// The operand is a number of idle threads. The main thread then works for the budget, and sleeps.
FRAME static void idlers(void) {
  for (long count = strtol(operands[0], NULL, 10); count--;) start(idle, NULL);
  say_ready();
  chain();
  pause();
}

CALLER(await_reply, usleep(30000))
CALLER(render_reply, spin())

FRAME static void *serve(void *unused) {
  for (int i = 0; i < 30; i++) {
    await_reply();
    render_reply();
  }
  return unused;
}

// The operand is a number of idle threads, among which one serves requests.
FRAME static void requests(void) {
  for (long count = strtol(operands[0], NULL, 10); count--;) start(idle, NULL);
  pthread_join(start(serve, NULL), NULL);
}

MAIN(MODE(circle), MODE(abandoned), MODE(idlers), MODE(requests))
