// Decides when a recording ends: with its command or processes, at its time limit, or on a signal.
// It then ends the command, as gently as it can. It belongs to the loop thread.
#pragma once

#include <uv.h>

#include "src/launch/child.h"
#include "src/profiling/process/scope.h"

// Long enough for a server to save its state, and still bearable when SIGTERM is ignored.
enum { DEFAULT_KILL_AFTER_MS = 15000 };

// How far we have gone in ending the command.
enum run_phase {
  RUN_UNDISTURBED,
  RUN_SIGNAL_RECEIVED,  // We wait a moment, to see who else gets it.
  RUN_WAITING,          // The command got that signal too, and we have sent none.
  RUN_TERMINATING,      // It has had SIGTERM.
  RUN_KILLING,
};

struct run_control {
  // The caller sets these, and zeroes the rest:
  struct child *child;
  // No more is wanted, though the command may still have to exit. It is called first, and once.
  void (*on_enough)(struct run_control *control);
  void (*on_over)(struct run_control *control);   // Once, when the command has gone too.
  void (*on_hurry)(struct run_control *control);  // For each signal after that.
  uint64_t kill_after_ms;                         // From SIGTERM. Zero for the default.

  uv_timer_t *timer;
  uv_signal_t *signals[3];
  VECTOR(uv_poll_t *) exits;
  size_t running;
  int signal;                 // The first that we received.
  uint64_t repeats_until_ms;  // Signals until then are taken for the same one.
  enum run_phase phase;
  uint64_t phase_started_at_ms;
  uint64_t deadline_ms;  // Of the phase. Zero for none.
  bool has_announced_phase;
  bool is_impatient;  // Whether the user has asked again.
  bool has_enough;
  bool is_over;
};

// Without a command, it ends with the last of `pids`, if there are any. Zero is no time limit.
bool run_control_start(struct run_control *control, uv_loop_t *loop, struct pid_list pids,
                       uint64_t duration_ms, struct error *error);
// The signals that it handled stay ignored, so that a late one cannot change the exit status.
void run_control_deinit(struct run_control *control);
// Ends the recording, and leaves the command to finish.
void run_control_give_up(struct run_control *control);
// Ends the recording and the command, as the time limit does.
void run_control_end(struct run_control *control);
// The command's, as a shell would give it. One that we or a Ctrl-C ended has not failed.
int run_control_exit_status(const struct run_control *control);

// Whether neither a signal nor the time limit has come.
static inline bool run_control_is_undisturbed(const struct run_control *control) {
  return control->phase == RUN_UNDISTURBED && !control->signal;
}
