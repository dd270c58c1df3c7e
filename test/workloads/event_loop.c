// A thread that spends its life in epoll_wait, and is woken very often.
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "frames.h"

enum { TIME_OUT_MS = 100, LATE_MS = 20, WAKE_EVERY_US = 713 };

static int watch(int file) {
  int loop = epoll_create1(0);
  if (epoll_ctl(loop, EPOLL_CTL_ADD, file, &(struct epoll_event){.events = EPOLLIN})) exit(1);
  return loop;
}

FRAME static int await_event(int loop) {
  struct epoll_event event;
  int count = epoll_wait(loop, &event, 1, TIME_OUT_MS);
  if (count < 0) exit(1);
  return count;
}

FRAME static void handle_event(long microseconds) {
  for (long end = now_us() + microseconds; now_us() < end;) {
    for (int i = 0; i < 500; i++) sink += i;
  }
}

// The operand is the microseconds of work for each event.
FRAME static void bursts(void) {
  int timer = timerfd_create(CLOCK_MONOTONIC, 0), loop = watch(timer);
  struct timespec period = {.tv_nsec = WAKE_EVERY_US * 1000L};
  timerfd_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
  long work_us = strtol(operands[0], NULL, 10);
  for (long end = now_us() + budget_us, ticks; now_us() < end;) {
    if (await_event(loop) && read(timer, &ticks, sizeof ticks) > 0) handle_event(work_us);
  }
}

static int ends[2];

static void *post_and_take_back(void *unused) {
  for (char byte = 0; write(ends[1], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1;) {
    long end = now_us() + WAKE_EVERY_US / 2;
    while (now_us() < end) continue;
    usleep(WAKE_EVERY_US / 2);
  }
  return unused;
}

// Another thread takes each event away before this one gets to it, so the kernel wakes it in vain
// and its wait goes on. It prints how many of its time-outs came late. It needs one CPU for both.
FRAME static void woken_in_vain(void) {
  pthread_t other;
  if (pipe(ends) || pthread_create(&other, NULL, post_and_take_back, NULL)) exit(1);
  // So that it does not take the CPU from the thread that wakes it.
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
  int loop = watch(ends[0]), late = 0, time_outs = 0;
  for (long end = now_us() + budget_us, start; (start = now_us()) < end;) {
    if (await_event(loop)) continue;
    time_outs++;
    late += now_us() - start > (TIME_OUT_MS + LATE_MS) * 1000L;
  }
  printf("%d of %d\n", late, time_outs);
}

MAIN(MODE(bursts), MODE(woken_in_vain))
