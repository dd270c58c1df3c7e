// Mends a system call that our stop has cut short. To the kernel a stop is like a signal, so a
// thread that was in a call may come out of it early. Most calls then go on by themselves. The
// others:
//
// - A wait that fails with EINTR is made again. Its time-out starts anew, but it had only just
// begun.
// - A transfer that would have gone on to its end, such as a write to a full pipe, is finished by
//   further calls, and the thread then gets the sum as its result.
#pragma once

#include <sys/uio.h>

#include "src/base/vector.h"
#include "src/profiling/capture/stop/tracer/machine.h"

// A transfer that is being finished.
struct cut_call {
  struct machine original;
  struct system_call next;  // Its buffer and length are set for each part.
  int buffer_argument;      // The length is the next.
  VECTOR(struct iovec) parts;
  size_t next_part;
  int64_t done_bytes;
  bool is_inside;  // Whether the thread is between a call's two stops.
  bool must_end;   // The caller may set this, and interrupt the thread.
};

// For a thread that has stopped after a call, with that signal on its way or with zero. Unless it
// returns null, the thread must go on by PTRACE_SYSCALL.
struct cut_call *cut_call_mend(pid_t tid, struct machine *machine, int memory, int signal);

// For each later stop of that thread. False when it has its result, and is to be let go.
bool cut_call_go_on(struct cut_call *cut, pid_t tid, int wait_status);

void cut_call_destroy(struct cut_call *cut);
