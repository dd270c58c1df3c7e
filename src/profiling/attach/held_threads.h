// Stops some threads of a process for a moment, and mends the system calls that this has cut. One
// thread of ours must do all of that.
#pragma once

#include "src/base/vector.h"
#include "src/profiling/capture/ptrace/tracer/cut_call.h"

struct held_thread {
  pid_t tid;
  enum { THREAD_ASKED, THREAD_HELD, THREAD_MENDING, THREAD_LET_GO } state;
  int signal;      // The one that it was about to take, or zero.
  bool is_usable;  // Whether it stopped for us alone, and has no call to finish.
  struct cut_call *cut;
  struct machine last_given_up;
};

// The caller sets the first field, and zeroes the rest.
struct held_threads {
  int memory;  // The process's file of that name.
  VECTOR(struct held_thread) list;
};

// False, with errno set, if the kernel refuses.
bool held_threads_ask(struct held_threads *threads, pid_t tid);

// For a thread that is held at the entry of a call. To be let go there would cut the call, as a
// signal does, with nobody to mend it. So the thread enters it, and owes us another stop.
void held_threads_ask_again(struct held_thread *thread);

// Waits until all have stopped, or for so long. One that has not stopped by then has no CPU or is
// in the kernel, and will stop before it runs any of its own code.
void held_threads_await(struct held_threads *threads, uint64_t patience_ns);

// Returns when all run on. The list is then empty.
void held_threads_release(struct held_threads *threads);
