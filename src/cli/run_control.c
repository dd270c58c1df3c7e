#include "src/cli/run_control.h"

#include <errno.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "src/base/handle.h"

enum {
  INTERRUPT_GRACE_MS = 1000,  // The terminal has sent its Ctrl-C to the command too.
  TERMINATE_GRACE_MS = 2000,
};

static void have_enough(struct run_control *control) {
  if (control->has_enough) return;
  control->has_enough = true;
  control->on_enough(control);
}

static void be_over(struct run_control *control) {
  have_enough(control);
  uv_timer_stop(control->timer);
  if (control->is_over) return;
  control->is_over = true;
  control->on_over(control);
}

void run_control_give_up(struct run_control *control) {
  if (control->child->pid) have_enough(control);
  if (!control->child->pid) be_over(control);
}

static void press_command(uv_timer_t *timer) {
  struct run_control *control = timer->data;
  run_control_give_up(control);
  if (control->is_over) return;
  child_signal(control->child, control->child->was_signalled ? SIGKILL : SIGTERM);
  uv_timer_start(timer, press_command, TERMINATE_GRACE_MS, 0);
}

static void on_signal(uv_signal_t *watcher, int signal) {
  struct run_control *control = watcher->data;
  if (control->is_over) {
    control->on_hurry(control);
    return;
  }
  uv_timer_start(control->timer, press_command,
                 signal == SIGINT && !control->signal ? INTERRUPT_GRACE_MS : 0, 0);
  control->signal = control->signal ?: signal;
  run_control_give_up(control);
}

static void on_exit_of_target(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
  struct run_control *control = poll->data;
  uv_poll_stop(poll);
  child_reap(control->child);
  if (!--control->running) be_over(control);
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
  static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
  control->timer = handle_new_timer(loop, control);
  if (!control->timer) return error_out_of_memory(error);
  for (size_t i = 0; i < COUNT_OF(signals); i++) {
    if (signals[i] == SIGHUP && signal(SIGHUP, SIG_IGN) == SIG_IGN) continue;  // Under nohup.
    control->signals[i] = handle_new_signal(loop, signals[i], on_signal, control);
    if (!control->signals[i]) return error_out_of_memory(error);
  }
  if (control->child->pid) pids = (struct pid_list){&control->child->pid, 1};
  for (size_t i = 0; i < pids.count; i++) {
    if (!watch_exit(control, pids.items[i], error)) return false;
  }
  uv_update_time(loop);
  if (duration_ms) uv_timer_start(control->timer, press_command, duration_ms, 0);
  return true;
}

void run_control_deinit(struct run_control *control) {
  handle_close(control->timer);
  for (size_t i = 0; i < COUNT_OF(control->signals); i++) handle_close(control->signals[i]);
  VECTOR_EACH (poll, &control->exits) {
    AUTO_CLOSE int fd = -1;
    uv_fileno((uv_handle_t *)*poll, &fd);
    handle_close(*poll);
  }
  VECTOR_FREE(&control->exits);
}

int run_control_exit_status(const struct run_control *control) {
  int status = control->child->wait_status;
  int code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  return control->child->was_signalled || (control->signal && code == 128 + control->signal)
             ? EXIT_SUCCESS
             : code;
}
