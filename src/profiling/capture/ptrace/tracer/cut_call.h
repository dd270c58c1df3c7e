// Mends a system call that our stop has cut short. To the kernel a stop is like a signal, so a
// thread that was in a call may come out of it early. Most calls then go on by themselves. The
// others:
//
// - A call that gives up with an error, mostly EINTR, is made again. A wait's time-out starts anew,
//   but it had only just begun.
// - A transfer that would have gone on to its end, such as a write to a full pipe, is finished by
//   further calls, and the thread then gets the sum as its result.
//
// A call that a true signal has cut must keep its result.
#pragma once

#include "src/profiling/capture/ptrace/tracer/transfer.h"

struct stopped_thread {
  pid_t tid;
  int memory;  // Its process's file of that name.
  int signal;  // The one that it is about to take, or zero.
  // Its registers when we last left a call half mended, with no handler to run. We update them.
  struct machine *last_given_up;
};

// A call that takes further stops to mend.
struct cut_call {
  struct machine original;
  struct system_call call;
  struct transfer transfer;  // Unless the call has failed.
  bool is_asking;            // Whether we have yet to learn who cut it.
  bool is_inside;            // Whether the thread is between a call's two stops.
  bool must_end;             // The caller may set this.
};

// For a thread that has stopped after a call. Unless it returns null, the thread must go on by
// PTRACE_SYSCALL.
struct cut_call *cut_call_mend(const struct stopped_thread *thread, const struct machine *machine);

// For each later stop of that thread. False when it is to be let go.
bool cut_call_go_on(struct cut_call *cut, const struct stopped_thread *thread, int wait_status);

// Whether the thread needs an interruption, for `must_end`.
bool cut_call_is_ending(const struct cut_call *cut);

void cut_call_destroy(struct cut_call *cut);
