#include "src/session/run_control.h"

#include <errno.h>
#include <string.h>
#include <sys/pidfd.h>

#include "src/base/handle.h"
#include "src/base/log.h"
#include "src/base/text.h"

enum {
  // The same request may reach us twice: timeout(1) signals its child, and then its group. And we
  // may see the command die of a Ctrl-C before we see the Ctrl-C.
  SAME_SIGNAL_MS = 100,
  CHECK_MS = 100,
  ANNOUNCE_AFTER_MS = 500,  // A command that ends sooner needs no words.
  KILL_AFTER_SECOND_SIGNAL_MS = 1000,
};

static const int handled_signals[] = {SIGINT, SIGTERM, SIGHUP};

static uint64_t now_ms(const struct run_control *control) { return uv_now(control->timer->loop); }

static void end_sampling(struct run_control *control) {
  if (control->has_sampling_ended) return;
  control->has_sampling_ended = true;
  control->on_sampling_ended(control);
  uv_update_time(control->timer->loop);
}

static void finish(struct run_control *control) {
  end_sampling(control);
  uv_timer_stop(control->timer);
  if (control->is_finished) return;
  control->is_finished = true;
  control->on_finished(control);
}

void run_control_end_sampling(struct run_control *control) {
  end_sampling(control);
  if (child_has_ended(control->child)) finish(control);
}

static void on_check(uv_timer_t *timer);

// Zero is no limit on its length.
static void enter_phase(struct run_control *control, enum run_phase phase, uint64_t limit_ms) {
  control->phase = phase;
  control->phase_started_at_ms = now_ms(control);
  control->deadline_ms = limit_ms ? now_ms(control) + limit_ms : 0;
  control->has_announced_phase = false;
  uv_timer_start(control->timer, on_check, CHECK_MS, CHECK_MS);
}

static const char *command_name(const struct run_control *control) {
  return text_last_path_part(control->child->options.command[0]);
}

static void terminate(struct run_control *control, enum child_recipients recipients) {
  child_signal(control->child, SIGTERM, recipients);
  enter_phase(control, RUN_TERMINATING, control->kill_after_ms);
}

static void kill_command(struct run_control *control) {
  if (control->was_asked_again) {
    log_line("killing %s", command_name(control));
  } else {
    log_line("killing %s, which still runs %g s after SIGTERM; allow more time with --kill-after",
             command_name(control), (double)control->kill_after_ms / 1e3);
  }
  child_signal(control->child, SIGKILL, CHILD_ALL);
  enter_phase(control, RUN_KILLING, 0);
}

// A command that got the signal too is not sent a second, which many take as an order to quit
// without saving. After a hang-up there is nobody to press Ctrl-C, so that wait has a limit.
static void answer_first_signal(struct run_control *control) {
  if (child_take_group_signal(control->child) != control->signal ||
      (control->signal == SIGINT && child_ignores_sigint(control->child))) {
    terminate(control, CHILD_ALL);
  } else if (control->signal == SIGTERM) {
    terminate(control, CHILD_OUTSIDE_OUR_GROUP);
  } else {
    child_pass_on_group_signal(control->child, control->signal);
    enter_phase(control, RUN_WAITING, control->signal == SIGHUP ? control->kill_after_ms : 0);
  }
}

static void announce_wait(struct run_control *control) {
  if (control->has_announced_phase || control->was_asked_again ||
      now_ms(control) < control->phase_started_at_ms + ANNOUNCE_AFTER_MS)
    return;
  control->has_announced_phase = true;
  if (control->deadline_ms) {
    log_line("waiting up to %g s for %s to exit after %s; Ctrl-C ends it sooner",
             (double)control->kill_after_ms / 1e3, command_name(control),
             control->phase == RUN_WAITING ? "SIGHUP" : "SIGTERM");
  } else {
    log_line("waiting for %s to exit; a second Ctrl-C ends it", command_name(control));
  }
}

static void on_check(uv_timer_t *timer) {
  struct run_control *control = timer->data;
  struct child *child = control->child;
  bool is_late = control->deadline_ms && now_ms(control) >= control->deadline_ms;
  if (child_has_ended(child) || (control->phase == RUN_KILLING && !child->own_child)) {
    finish(control);
  } else if (control->phase == RUN_SIGNAL_RECEIVED) {
    answer_first_signal(control);
  } else if (control->phase == RUN_WAITING && (is_late || !child_gets_group_signals(child))) {
    terminate(control, CHILD_ALL);
  } else if (control->phase == RUN_KILLING) {
    // A reaper would wait for a process that was forked just as its parent was killed.
    if (child->options.awaits_descendants) child_signal(child, SIGKILL, CHILD_ALL);
  } else if (is_late) {
    kill_command(control);
  } else {
    announce_wait(control);
  }
}

void run_control_end(struct run_control *control) {
  run_control_end_sampling(control);
  if (!control->is_finished) terminate(control, CHILD_ALL);
}

static void on_time_limit(uv_timer_t *timer) { run_control_end(timer->data); }

// For a signal that comes while the command is being ended already.
static void answer_second_signal(struct run_control *control) {
  if (control->phase == RUN_KILLING) {
    finish(control);  // The command may be beyond our reach, or stuck in the kernel.
    return;
  }
  if (control->phase != RUN_TERMINATING) terminate(control, CHILD_ALL);
  control->deadline_ms = MIN(control->deadline_ms, now_ms(control) + KILL_AFTER_SECOND_SIGNAL_MS);
  control->was_asked_again = true;
}

static void on_signal(uv_signal_t *watcher, int signal) {
  struct run_control *control = watcher->data;
  if (now_ms(control) < control->repeats_until_ms) {
    control->signal = control->signal ?: signal;
    return;
  }
  if (control->is_finished) {
    control->on_late_signal(control);
  } else if (control->phase == RUN_UNINTERRUPTED) {
    control->signal = signal;
    run_control_end_sampling(control);
    if (!control->is_finished) enter_phase(control, RUN_SIGNAL_RECEIVED, 0);
  } else if (signal != SIGHUP) {
    answer_second_signal(control);
  } else if (control->phase == RUN_WAITING && !control->deadline_ms) {
    control->deadline_ms = now_ms(control) + control->kill_after_ms;
  }
  control->repeats_until_ms = now_ms(control) + SAME_SIGNAL_MS;
}

static void on_exit_of_target(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
  struct run_control *control = poll->data;
  uv_poll_stop(poll);
  child_reap(control->child);
  if (--control->running) return;
  run_control_end_sampling(control);
  if (control->is_finished) control->repeats_until_ms = now_ms(control) + SAME_SIGNAL_MS;
}

static bool watch_exit(struct run_control *control, pid_t pid, struct error *error) {
  AUTO_CLOSE int fd = pidfd_open(pid, 0);
  if (fd < 0)
    return error_set(error, "cannot follow process %d: %s; choose one that runs", pid,
                     strerror(errno));
  uv_poll_t *poll = VECTOR_RESERVE(&control->exits, control->exits.count + 1)
                        ? handle_new_poll(control->timer->loop, fd, control)
                        : NULL;
  if (!poll) return error_out_of_memory(error);
  take_fd(&fd);
  control->exits.items[control->exits.count++] = poll;
  control->running++;
  return !uv_poll_start(poll, UV_READABLE, on_exit_of_target);
}

bool run_control_start(struct run_control *control, uv_loop_t *loop, struct pid_list pids,
                       uint64_t duration_ms, struct error *error) {
  control->kill_after_ms = control->kill_after_ms ?: DEFAULT_KILL_AFTER_MS;
  control->timer = handle_new_timer(loop, control);
  if (!control->timer) return error_out_of_memory(error);
  for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
    int number = handled_signals[i];
    if (number == SIGHUP && signal(SIGHUP, SIG_IGN) == SIG_IGN) continue;  // Under nohup.
    control->signals[i] = handle_new_signal(loop, number, on_signal, control);
    if (!control->signals[i]) return error_out_of_memory(error);
  }
  if (control->child->own_child) pids = (struct pid_list){&control->child->own_child, 1};
  for (size_t i = 0; i < pids.count; i++) {
    if (!watch_exit(control, pids.items[i], error)) return false;
  }
  uv_update_time(loop);
  if (duration_ms) uv_timer_start(control->timer, on_time_limit, duration_ms, 0);
  return true;
}

// Closing a watcher restores the default action, so the signal is blocked for that moment.
static void ignore_from_now_on(uv_signal_t *watcher) {
  int number = watcher->signum;
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(SIG_BLOCK, &only, NULL);
  handle_close(watcher);
  signal(number, SIG_IGN);
}

void run_control_deinit(struct run_control *control) {
  handle_close(control->timer);
  for (size_t i = 0; i < COUNT_OF(control->signals); i++) {
    if (control->signals[i]) ignore_from_now_on(control->signals[i]);
  }
  VECTOR_EACH (poll, &control->exits) {
    AUTO_CLOSE int fd = -1;
    uv_fileno((uv_handle_t *)*poll, &fd);
    handle_close(*poll);
  }
  VECTOR_FREE(&control->exits);
}

int run_control_exit_status(const struct run_control *control) {
  const struct child *child = control->child;
  bool has_died_of_signal = control->signal && child->status == 128 + control->signal;
  return child->was_signalled || has_died_of_signal ? EXIT_SUCCESS : child->status;
}
