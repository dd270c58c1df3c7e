// Finds out whether a seccomp filter would kill a program for the system calls that the preload
// library makes. This module is compiled into that library too, and allocates nothing.
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

// What the library's calls are for.
enum call_purpose {
  FOR_SAMPLING = 1,      // The profile ends without these.
  FOR_MAPPINGS = 2,      // The daemon reads them in our place.
  FOR_OTHER_MEMORY = 4,  // A coroutine's stack, and what other threads may change.
  FOR_STARTING = 8,      // After a fork, and before an exec.
  FOR_WRAPPING = 16,     // Only the next program would make these.
  FOR_MEASURING = 32,    // The daemon measures regions too, if later.
  FOR_ATTACHING = 64,    // tperf has a thread make these.
  FOR_ANYTHING = 127,
};

#define ANY_VALUE INT64_MIN

struct planned_call {
  int number;
  int64_t arguments[4];  // Each may be ANY_VALUE, as the last two of a call always are.
};

// Whether any way through the filter ends the thread or signals it. In doubt, the answer is true.
bool seccomp_filter_may_kill(const struct sock_fprog *filter, const struct planned_call *call);

// The purposes of those of the library's calls for which the filter may kill.
unsigned seccomp_filter_find_forbidden(const struct sock_fprog *filter);

// An inherited filter cannot be read, so a child that may die makes each of the library's calls.
// `number` is set to each call before it is made, and to -1 at the end.
void seccomp_filter_try_calls(volatile int *number);

// How many filters this thread has, or -1 if /proc does not say. The only calls that this makes are
// those with which the loader reads a library, so every filter on a program has let them pass.
int seccomp_filter_count(void);
