// Clock readings, in nanoseconds.
#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

static inline uint64_t timespec_ns(struct timespec time) {
  return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline uint64_t timeval_ns(struct timeval time) {
  return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_usec * 1000;
}

static inline uint64_t clock_ns(clockid_t clock) {
  struct timespec now = {0};
  clock_gettime(clock, &now);
  return timespec_ns(now);
}

// The CPU time of all of a process's threads. Zero once it has been reaped.
static inline uint64_t clock_process_cpu_ns(pid_t pid) {
  clockid_t clock;
  return clock_getcpuclockid(pid, &clock) ? 0 : clock_ns(clock);
}

// What to add to a reading of the clock to get the real time. A preemption between two readings
// would make it too large, so the least of a few counts.
static inline uint64_t clock_real_time_offset_ns(clockid_t clock) {
  int64_t least = INT64_MAX;
  for (int i = 0; i < 3; i++) {
    uint64_t before_ns = clock_ns(clock);
    int64_t offset = (int64_t)(clock_ns(CLOCK_REALTIME) - before_ns);
    if (offset < least) least = offset;
  }
  return least;
}
