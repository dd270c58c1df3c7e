// The counters of a trace that has waits, in the order in which each sample has them. All count
// nanoseconds.
#pragma once

#include <stdbool.h>

#include "src/profiling/waits/wait_reason.h"

enum time_counter {
  TIME_ALL,      // The timebase.
  TIME_RUNNING,  // Only a wall-clock profile has this and the next two.
  TIME_WAITING,
  TIME_OF_TASKS,  // It is no part of the others.
  TIME_WOKEN,     // Of a waker's sample: the wait that it ends. Nor is this.
  TIME_FIRST_REASON,
  TIME_COUNT = TIME_FIRST_REASON + REASON_COUNT - REASON_RUN_QUEUE,
};

// The timebase of a sequence whose counts are nanoseconds that threads spent off their CPUs.
#define OFF_CPU_EVENT_NAME "off-cpu"
// The timebase of a sequence that counts all of threads' time.
#define WALL_EVENT_NAME "wall-clock"
#define ON_CPU_EVENT_NAME "on-cpu"

static inline enum time_counter time_first_follower(bool is_wall) {
  return is_wall ? TIME_RUNNING : TIME_WOKEN;
}

static inline enum time_counter time_of_reason(enum wait_reason reason) {
  return TIME_FIRST_REASON + reason - REASON_RUN_QUEUE;
}

// For a follower.
static inline const char *time_name(enum time_counter time) {
  static const char *const names[] = {"", ON_CPU_EVENT_NAME, OFF_CPU_EVENT_NAME, "tasks", "woken"};
  return time < TIME_FIRST_REASON ? names[time]
                                  : wait_reason_names[time - TIME_FIRST_REASON + REASON_RUN_QUEUE];
}
