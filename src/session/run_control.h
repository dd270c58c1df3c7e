// Decides when sampling ends: with the command or the target processes, at the time limit, or on a
// signal. Then it ends the command, as gently as it can. Only the loop thread uses it.
#pragma once

#include <uv.h>

#include "src/launch/child.h"
#include "src/profiling/process/scope.h"

// Long enough for a server to save its state, and still bearable when SIGTERM is ignored.
enum { DEFAULT_KILL_AFTER_MS = 15000 };

// How far we have gone in ending the command.
enum run_phase {
  RUN_UNINTERRUPTED,
  RUN_SIGNAL_RECEIVED,  // We wait a moment, to see who else gets it.
  RUN_WAITING,          // The command got that signal too, and we have sent none.
  RUN_TERMINATING,      // The command has had SIGTERM.
  RUN_KILLING,
};

struct run_control {
  // The caller sets these, and zeroes the rest:
  struct child *child;
  // Called first, and once. The command may still have to exit.
  void (*on_sampling_ended)(struct run_control *control);
  void (*on_finished)(struct run_control *control);     // Once, when the command has gone too.
  void (*on_late_signal)(struct run_control *control);  // For each signal after that.
  uint64_t kill_after_ms;                               // From SIGTERM. Zero for the default.

  uv_timer_t *timer;
  uv_signal_t *signals[3];
  VECTOR(uv_poll_t *) exits;  // A pidfd for each process that we wait for.
  size_t running;             // How many of `exits` have not come yet.
  int signal;                 // The first that we received.
  uint64_t repeats_until_ms;  // Signals until then are taken for the same one.
  enum run_phase phase;
  uint64_t phase_started_at_ms;
  uint64_t deadline_ms;  // Of the phase. Zero for none.
  bool has_announced_phase;
  bool was_asked_again;
  bool has_sampling_ended;
  bool is_finished;
};

// Without a command, sampling ends with the last of `pids`, if there are any. Zero is no time
// limit.
bool run_control_start(struct run_control *control, uv_loop_t *loop, struct pid_list pids,
                       uint64_t duration_ms, struct error *error);
// The signals that it handled stay ignored, so that a late one cannot change the exit status.
void run_control_deinit(struct run_control *control);
// Ends the sampling, and leaves the command to finish.
void run_control_end_sampling(struct run_control *control);
// Ends the sampling and the command, as the time limit does.
void run_control_end(struct run_control *control);
// The command's status, as a shell would give it. A command that we or a Ctrl-C ended has not
// failed.
int run_control_exit_status(const struct run_control *control);

// Whether neither a signal nor the time limit has come.
static inline bool run_control_is_uninterrupted(const struct run_control *control) {
  return control->phase == RUN_UNINTERRUPTED && !control->signal;
}
