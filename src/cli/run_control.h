// Decides when a recording ends: with its command or processes, at its time limit, or on a signal.
// It ends the command if need be. It belongs to the loop thread.
#pragma once

#include <uv.h>

#include "src/cli/child.h"
#include "src/profiling/process/scope.h"

struct run_control {
  // The caller sets these, and zeroes the rest:
  struct child *child;
  // No more is wanted, though the command may still have to exit. It is called first, and once.
  void (*on_enough)(struct run_control *control);
  void (*on_over)(struct run_control *control);   // Once, when the command has gone too.
  void (*on_hurry)(struct run_control *control);  // For each signal after that.

  uv_timer_t *timer;
  uv_signal_t *signals[3];
  VECTOR(uv_poll_t *) exits;
  size_t running;
  int signal;  // The first that we received.
  bool has_enough;
  bool is_over;
};

// Without a command, it ends with the last of `pids`, if there are any. Zero is no time limit.
bool run_control_start(struct run_control *control, uv_loop_t *loop, struct pid_list pids,
                       uint64_t duration_ms, struct error *error);
void run_control_deinit(struct run_control *control);
// Ends the recording, and leaves the command to finish.
void run_control_give_up(struct run_control *control);
// The command's, as a shell would give it. One that we or a Ctrl-C ended has not failed.
int run_control_exit_status(const struct run_control *control);
