// What the kernel says of a stopped thread's signals and seccomp filters.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

struct thread_status {
  // Sets of signals:
  uint64_t pending;  // For it or its process, and not blocked.
  uint64_t blocked;
  uint64_t caught;
  // Those that would cut a call short without us: the caught ones, and those that stop the process.
  // While we trace a thread, even one that it ignores does.
  uint64_t cutting;
  // Whether it has filters that we lack. They may kill it for a call that it does not make itself.
  bool is_sandboxed;
};

struct thread_status thread_status_read(pid_t tid);

// Whether it has a handler that could run while it is in a call, unlike one for its own faults.
bool thread_status_handles_interruptions(const struct thread_status *status);

// Whether a call such as epoll_pwait() has changed its mask, and is yet to put it back.
bool thread_status_has_mask_of_call(const struct thread_status *status, pid_t tid);
