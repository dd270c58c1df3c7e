// Has a held thread make system calls and run a function for us, as a signal handler would. From
// the first change on, its next step is always to return from a signal frame. So it restores itself
// if we are killed.
#pragma once

#include "src/profiling/attach/process_view.h"
#include "src/profiling/attach/signal_frame.h"

// The caller sets the first three, and zeroes the rest.
struct borrowed_thread {
  const struct process_view *process;
  pid_t tid;
  bool was_blocked;  // Whether it had long been in the call that our stop has cut.

  struct machine original;
  struct system_call call;  // The one that it is to make again, if `has_call`.
  bool has_call;
  struct saved_state state;
  uint64_t frame;
  uint64_t scratch;  // Some free bytes on its stack.
  bool is_lost;      // Whether it has ended meanwhile.
  bool has_faulted;  // Whether a function of ours was given up.
};

enum { BORROWED_SCRATCH_BYTES = 64 };

// False, with nothing changed, if it has stopped at a point that does not suit.
bool borrowed_thread_take(struct borrowed_thread *thread);

// Returns the result, or an error's negative number.
int64_t borrowed_thread_call(struct borrowed_thread *thread, struct system_call call);
void borrowed_thread_run(struct borrowed_thread *thread, uint64_t function);

// It will go on as before. Returns whether it is left at the entry of its own call.
bool borrowed_thread_give_back(struct borrowed_thread *thread);
