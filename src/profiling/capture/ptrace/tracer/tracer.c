#include "src/profiling/capture/ptrace/tracer/tracer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "src/profiling/capture/ptrace/tracer/handover.h"
#include "src/profiling/capture/ptrace/tracer/sampling.h"
#include "src/profiling/capture/ptrace/tracer/task_files.h"
#include "src/profiling/capture/ptrace/tracer/tasks.h"
#include "src/profiling/capture/ptrace/tracer/unseen_time.h"
#include "src/profiling/capture/ptrace/tracer/visits.h"

#define SEND_EVERY_NS (20 * NS_PER_MS)
#define SEND_BYTES (128 * KIB)
#define LAST_WAIT_NS NS_PER_S

struct run {
  struct tracer tracer;
  int socket;  // Negative once the capture has gone.
  struct tracer_order order;
  size_t order_bytes;  // How much of that order has come.
  bool is_sampling;
  uint64_t next_tick_ns, sent_at_ns;
  size_t sent_bytes;
};

static uint64_t now_ns(const struct run *run) { return tracer_clock_ns(&run->tracer); }

static bool needs_ticks(const struct run *run) {
  return run->is_sampling &&
         (run->tracer.processes.count || !run->tracer.settings.is_beside_events);
}

static void end_sampling(struct run *run) {
  if (needs_ticks(run)) sampling_tick(&run->tracer, false);
  run->is_sampling = false;
}

static void carry_out(struct run *run, const struct tracer_order *order) {
  enum { WANTED_NICE = -15 };
  struct tracer *tracer = &run->tracer;
  if (order->kind == ORDER_SETTINGS) {
    tracer->settings = order->settings;
    if (!getpriority(PRIO_PROCESS, 0)) setpriority(PRIO_PROCESS, 0, WANTED_NICE);
    tracer->now_ns = now_ns(run);
    task_files_init(tracer);
    tasks_init(tracer);
    visits_init(tracer);
  } else if (order->kind == ORDER_TARGET) {
    tasks_add_target(tracer, order->pid);
  } else if (order->kind == ORDER_BEGIN) {
    run->is_sampling = true;
    run->next_tick_ns = tracer->now_ns = now_ns(run);
    // All of a command's time counts. It does not wait until we have read this order.
    if (!hash_map_get(&tracer->processes_by_pid, tracer->command)) unseen_time_skip_past(tracer);
  } else if (order->kind == ORDER_RUNTIME) {
    runtime_copier_add(&tracer->copier, order->vdso, &order->layout);
  } else if (order->kind == ORDER_TAKE) {
    if (!tracer->processes.count) tracer->now_ns = now_ns(run);
    if (run->is_sampling) handover_take(tracer, order->pid, order->handover);
    // Its waits count from the next tick.
    if (tracer->settings.takes_waiting || run->next_tick_ns < now_ns(run))
      run->next_tick_ns = now_ns(run);
  } else if (order->kind == ORDER_RELEASE) {
    handover_release(tracer, order->pid);
  } else if (order->kind == ORDER_FLUSH) {
    tracer_report(tracer, (struct tracer_report){.kind = REPORT_FLUSHED}, NULL);
  } else {
    end_sampling(run);
  }
}

static void lose_capture(struct run *run) {
  close_at(&run->socket);
  run->is_sampling = false;
}

static void read_orders(struct run *run) {
  while (run->socket >= 0) {
    ssize_t bytes = recv(run->socket, (char *)&run->order + run->order_bytes,
                         sizeof run->order - run->order_bytes, MSG_DONTWAIT);
    if (bytes < 0 && errno == EAGAIN) return;
    if (bytes <= 0) return lose_capture(run);
    run->order_bytes = (run->order_bytes + bytes) % sizeof run->order;
    if (!run->order_bytes) carry_out(run, &run->order);
  }
}

// Returns whether some are waiting for room.
static bool send_reports(struct run *run) {
  struct tracer *tracer = &run->tracer;
  struct buffer *reports = &tracer->reports;
  if (tracer->lost_periods && !reports->size) {
    tracer_report(tracer, (struct tracer_report){REPORT_LOST, .count = tracer->lost_periods}, NULL);
    tracer->lost_periods = 0;
  }
  if (run->socket < 0) buffer_clear(reports);
  if (!reports->size || (run->is_sampling && !tracer->is_urgent && reports->size < SEND_BYTES &&
                         now_ns(run) < run->sent_at_ns + SEND_EVERY_NS))
    return false;
  ssize_t bytes = send(run->socket, reports->data + run->sent_bytes,
                       reports->size - run->sent_bytes, MSG_DONTWAIT | MSG_NOSIGNAL);
  run->sent_bytes += MAX(bytes, 0);
  if (run->sent_bytes > reports->size / 2) {
    buffer_consume(reports, run->sent_bytes);
    run->sent_bytes = 0;
  }
  run->sent_at_ns = now_ns(run);
  return tracer->is_urgent = reports->size;
}

// Beside perf events, a sample must be with the capture before its thread can go on to change the
// process.
static void on_stopped(struct tracer *tracer, struct traced_thread *thread,
                       const struct machine *machine, bool is_in_call) {
  sampling_on_stopped(tracer, thread, machine, is_in_call);
  if (tracer->settings.is_beside_events) send_reports(CONTAINER_OF(tracer, struct run, tracer));
}

// Ticks come at uneven times, so that they cannot keep in step with a program's own rhythm.
static void tick(struct run *run) {
  struct tracer *tracer = &run->tracer;
  uint64_t start_ns = now_ns(run), period_ns = tracer->settings.period_ns;
  if (!needs_ticks(run) || start_ns < run->next_tick_ns) return;
  tracer->interval_ns = start_ns - tracer->now_ns;
  tracer->now_ns = start_ns;
  sampling_tick(tracer, true);
  uint64_t step_ns = period_ns - period_ns / 8 + hash_mix(start_ns) % (period_ns / 4 + 1);
  run->next_tick_ns = MAX(run->next_tick_ns + step_ns, now_ns(run) + period_ns / 4);
  if (!tracer->settings.takes_one_sample || !sampling_has_had_all(tracer)) return;
  run->is_sampling = false;
  tracer_report(tracer, (struct tracer_report){.kind = REPORT_ALL_SAMPLED}, NULL);
}

// The wait ends early for an order, for room to send, and for a child or a thread that has news.
// Returns whether it lasted to the end.
static bool wait_until(struct run *run, uint64_t end_ns, bool needs_room) {
  sigset_t others;
  sigfillset(&others);
  sigdelset(&others, SIGCHLD);
  uint64_t start_ns = now_ns(run), left_ns = end_ns - MIN(start_ns, end_ns);
  struct timespec left = {(time_t)(left_ns / NS_PER_S), (long)(left_ns % NS_PER_S)};
  struct pollfd socket = {run->socket, .events = POLLIN | (needs_room ? POLLOUT : 0)};
  int ready = ppoll(&socket, 1, end_ns ? &left : NULL, &others);
  if (ready > 0 && socket.revents != POLLOUT) read_orders(run);
  return !ready;
}

static void sleep_or_visit(struct run *run, bool needs_room) {
  struct tracer *tracer = &run->tracer;
  if (!needs_ticks(run)) return (void)wait_until(run, 0, needs_room);
  uint64_t end_ns = visits_prepare_sleep(tracer, run->next_tick_ns);
  if (visits_on_wake(tracer, wait_until(run, end_ns, needs_room))) sampling_visit(tracer);
}

// A thread that has yet to stop for us may be in a call that needs mending. A thread that sleeps
// beyond all signals is not, and our exit lets it go.
static void finish(struct run *run) {
  struct tracer *tracer = &run->tracer;
  read_orders(run);  // A command may end before we have read the first, and leave children.
  end_sampling(run);
  tracer_report(tracer, (struct tracer_report){.kind = REPORT_FINISHED}, NULL);
  stops_end_cut_calls(tracer);
  for (uint64_t end_ns = now_ns(run) + LAST_WAIT_NS;;) {
    stops_serve(tracer);
    stops_end_cut_calls(tracer);
    bool has_unsent = send_reports(run);
    if (!has_unsent &&
        (now_ns(run) > end_ns || !(tracer->awaited_count || stops_is_mending(tracer))))
      return;
    wait_until(run, has_unsent ? 0 : end_ns, has_unsent);
  }
}

void tracer_run(pid_t command, bool awaits_all, int *command_status) {
  static struct run run;
  struct tracer *tracer = &run.tracer;
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  prctl(PR_SET_NAME, "tracer");
  prctl(PR_SET_TIMERSLACK, 1000);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  tracer->command = command;
  tracer->command_status = command_status;
  stops_init(on_stopped, tasks_find_new);
  for (;;) {
    tick(&run);
    bool has_anybody = stops_serve(tracer);
    if (command ? (awaits_all ? !has_anybody : *command_status >= 0)
                : run.socket < 0 && !stops_is_mending(tracer))
      break;
    sleep_or_visit(&run, send_reports(&run));
  }
  finish(&run);
}

void tracer_main_if_asked(int argc, char **argv) {
  if (argc != 2 || strcmp(argv[1], TRACER_ARGUMENT) != 0) return;
  tracer_run(0, false, &(int){-1});
  _exit(0);
}
