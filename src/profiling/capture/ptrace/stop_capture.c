#include "src/profiling/capture/ptrace/stop_capture.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "src/base/clock.h"
#include "src/base/handle.h"
#include "src/profiling/capture/ptrace/trace_access.h"
#include "src/profiling/process/helper_process.h"

#define READ_BYTES (256 * KIB)
#define MAX_WAITING_BYTES (2 * MIB)  // Of reports that wait for perf's records.
enum { BATCH_MS = 100, HASTE_LASTS_MS = 1000, MAX_CPUS = 8192 };

struct stop_capture {
  struct capture base;
  const struct capture_config *config;
  struct trace_notes *notes;
  struct tracer_listener *listener;  // Null unless we work beside perf events.
  struct helper tracer;              // It has no pid if it is the command's parent.
  uv_poll_t *poll;                   // Null once the tracer has gone.
  uv_timer_t *tick;
  struct buffer input;
  size_t next_report;    // In that.
  struct buffer orders;  // Not yet sent.
  size_t unanswered_flushes;
  uint64_t prompt_reads_until_ms;
  uint64_t real_time_offset_ns;
  uint64_t received_at_ns;  // When the socket was last emptied, on the config's clock.
  bool has_ended;
  VECTOR(uint64_t) cpu_time_ns;  // Running totals, by CPU.
};

const char *stop_capture_find_obstacle(const struct capture_config *config) {
  const struct event_spec *timebase = config->events.items;
  bool is_clock = timebase->counter == PB__COUNTER__SW_CPU_CLOCK ||
                  timebase->counter == PB__COUNTER__SW_TASK_CLOCK;
  if (config->poll_period_ms || !(is_clock || config->off_cpu)) return "any event but a clock";
  if (config->events.count > 1) return "followers";
  if (timebase->modifier_count) return "an event's modifiers";
  if (config->kernel_frames) return "the kernel's frames";
  if (!capture_config_copies_stacks(config)) return "samples with no copy of the stack";
  if (config->cpu_count || config->cpu_ids.count) return "a choice of CPUs";
  return NULL;
}

static void on_socket(uv_poll_t *poll, int status, int events);

static void send_orders(struct stop_capture *stop) {
  if (!stop->poll) return;
  ssize_t bytes = stop->orders.size ? send(stop->tracer.socket, stop->orders.data,
                                           stop->orders.size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                    : 0;
  if (bytes > 0) buffer_consume(&stop->orders, bytes);
  if (bytes < 0 && errno != EAGAIN) buffer_clear(&stop->orders);
  uv_poll_start(stop->poll, UV_READABLE | (stop->orders.size ? UV_WRITABLE : 0), on_socket);
}

static void order(struct stop_capture *stop, struct tracer_order order) {
  if (stop->poll) buffer_append(&stop->orders, &order, sizeof order);
  send_orders(stop);
}

// The whole report at an offset of the input, or null.
static const struct tracer_report *report_at(const struct stop_capture *stop, size_t offset) {
  size_t left = stop->input.size - offset;
  const struct tracer_report *report =
      left >= sizeof *report ? (const void *)(stop->input.data + offset) : NULL;
  return report && left >= tracer_report_bytes(report->text_bytes) ? report : NULL;
}

static void take_change(struct stop_capture *stop, const struct tracer_report *report) {
  static const enum task_change_kind kinds[] = {
      [REPORT_FORKED] = TASK_FORKED,   [REPORT_RAN_EXEC] = TASK_RAN_EXEC,
      [REPORT_RENAMED] = TASK_RENAMED, [REPORT_MAPPED] = TASK_MAPPED_CODE,
      [REPORT_EXITED] = TASK_EXITED,   [REPORT_RESUMED] = TASK_RESUMED};
  const char *text = (const char *)(report + 1);
  uint64_t since_ns = report->kind == REPORT_RAN_EXEC ? report->earliest_ns : report->time_ns;
  struct task_change change = {
      kinds[report->kind],   report->time_ns, since_ns + stop->real_time_offset_ns,
      report->pid,           report->tid,     .name = text,
      .is_found_later = true};
  if (report->kind == REPORT_FORKED) change.parent_pid = change.parent_tid = report->parent;
  if (report->kind == REPORT_RESUMED) {
    change.time_ns -= report->resumption.ago_ns;
    change.wait = report->resumption.wait;
  }
  if (report->kind == REPORT_MAPPED) {
    change.mapping = report->mapping;
    change.mapping.path = text;
  }
  stop->base.sink->on_change(stop->base.sink, &change);
}

// `room` takes two pieces.
static struct stack_copy stack_of(const struct reported_sample *taken, const uint8_t *text,
                                  struct scattered_stack *room) {
  const struct reported_parked_stack *parked = &taken->parked;
  uint64_t sp = taken->registers.values[REGISTER_SP];
  if (!parked->bytes) return (struct stack_copy){text, sp, .size = taken->stack_bytes};
  *room = (struct scattered_stack){{{sp, sp + taken->stack_bytes, taken->is_copy_full},
                                    {parked->sp, parked->sp + parked->bytes, parked->is_cut}},
                                   parked->pc,
                                   parked->link,
                                   .first_run = 1,
                                   .piece_count = 2};
  room->pieces[0] = (struct stack_piece){text, sp, taken->stack_bytes};
  room->pieces[1] = (struct stack_piece){text + taken->stack_bytes, parked->sp, parked->bytes};
  return scattered_stack_as_copy(room);
}

// Each period is a sample of its own, since Perfetto's UI counts samples and does not weigh them.
static void take_sample(struct stop_capture *stop, const struct tracer_report *report) {
  const struct reported_sample *taken = &report->sample;
  struct capture_sink *sink = stop->base.sink;
  const uint8_t *text = (const uint8_t *)(report + 1);
  uint64_t period_ns = capture_config_period_ns(stop->config);
  uint32_t cpu_number = MIN(taken->cpu, MAX_CPUS - 1);
  if (!VECTOR_RESERVE(&stop->cpu_time_ns, cpu_number + (size_t)1)) return;
  uint32_t both_bytes = taken->stack_bytes + taken->parked.bytes;
  struct scattered_stack *room = alloca(scattered_stack_bytes(2));
  struct sample sample = {
      report->time_ns,
      report->time_ns + stop->real_time_offset_ns,
      report->pid,
      report->tid,
      cpu_number,
      taken->is_in_call ? CPU_MODE_KERNEL : CPU_MODE_USER,
      .counts = &stop->cpu_time_ns.items[cpu_number],
      .registers = taken->registers,
      stack_of(taken, text, room),
      .runtime_copy = {taken->runtime, report->text_bytes - both_bytes, .bytes = text + both_bytes},
      .copies_runtimes = true,
      .is_copy_full = taken->is_copy_full,
      .is_32_bit = taken->is_32_bit,
      .why_no_stack = taken->why_no_stack,
      .awake_ns = taken->awake_ns};
  for (uint32_t i = 0; i < taken->running_periods; i++) {
    stop->cpu_time_ns.items[cpu_number] += period_ns;
    sink->on_sample(sink, &sample);
  }
  if (!taken->begins_wait && !taken->queued_ns) return;
  sample.begins_wait = true;
  sample.awake_ns = 0;
  sample.wait = taken->begins_wait ? taken->wait : (struct wait_facts){.is_preempted = true};
  sample.time_ns -= taken->queued_ns + taken->earlier_wait_ns;
  sink->on_sample(sink, &sample);
  if (taken->queued_ns)
    take_change(stop,
                &(struct tracer_report){REPORT_RESUMED, .time_ns = report->time_ns, report->pid,
                                        report->tid, .resumption.wait.choice = WAIT_SEEN});
}

static void take_report(struct stop_capture *stop, const struct tracer_report *report) {
  const struct traced_targets *targets = &stop->config->traced;
  if (report->kind == REPORT_SAMPLE) {
    take_sample(stop, report);
  } else if (report->kind == REPORT_LOST) {
    stop->base.sink->on_lost_samples(stop->base.sink, 0, report->count);
  } else if (report->kind == REPORT_NOTE) {
    trace_notes_say_once(stop->notes, (const char *)(report + 1));
  } else if (report->kind >= REPORT_TAKEN && report->kind <= REPORT_FORGOTTEN) {
    if (stop->listener) stop->listener->on_answer(stop->listener, report);
  } else if (report->kind == REPORT_FLUSHED) {
    stop->unanswered_flushes -= stop->unanswered_flushes > 0;
  } else if (report->kind == REPORT_FINISHED) {
    stop->has_ended = true;
  } else if (report->kind == REPORT_ALL_SAMPLED) {
    targets->on_all_sampled(targets->context);
  } else {
    take_change(stop, report);
  }
}

static void close_socket(struct stop_capture *stop) {
  handle_close(stop->poll);
  stop->poll = NULL;
}

// For when the socket is closed, and its reports have been taken.
static void lose_tracer(struct stop_capture *stop) {
  stop->unanswered_flushes = 0;
  if (stop->has_ended) return;
  stop->has_ended = true;
  if (!stop->listener) {
    trace_notes_say(stop->notes,
                    "the trace is cut here, since the process that takes its samples, named "
                    "tracer, was killed; the program runs on");
  }
  stop->base.sink->on_death(stop->base.sink);
}

static void end_pass(struct stop_capture *stop, bool is_due) {
  if (!stop->unanswered_flushes) stop->base.sink->on_pass(stop->base.sink, is_due);
}

// False if nothing more has come.
static bool receive(struct stop_capture *stop) {
  if (stop->next_report) buffer_consume(&stop->input, stop->next_report);
  stop->next_report = 0;
  uint8_t *room = buffer_room(&stop->input, READ_BYTES);
  ssize_t bytes = room ? recv(stop->tracer.socket, room, READ_BYTES, MSG_DONTWAIT) : 0;
  if (bytes < 0 && errno == EAGAIN) return false;
  if (bytes <= 0) close_socket(stop);
  stop->input.size += MAX(bytes, 0);
  stop->real_time_offset_ns = clock_real_time_offset_ns(stop->config->clock);
  return bytes > 0;
}

// A tracer that has finished may never have learnt which clock we use.
static void take_reports(struct stop_capture *stop, uint64_t until_ns) {
  for (const struct tracer_report *report; (report = report_at(stop, stop->next_report));) {
    if (report->time_ns > until_ns && report->kind != REPORT_FINISHED) return;
    stop->next_report += tracer_report_bytes(report->text_bytes);
    take_report(stop, report);
  }
  if (!stop->poll) lose_tracer(stop);
}

void stop_capture_read_until(struct capture *capture, uint64_t time_ns) {
  struct stop_capture *stop = (struct stop_capture *)capture;
  if (time_ns > stop->received_at_ns) {
    stop->received_at_ns = clock_ns(stop->config->clock);
    while (stop->poll && receive(stop)) continue;
  }
  take_reports(stop, time_ns);
}

bool stop_capture_awaits_flush(const struct capture *capture) {
  return ((const struct stop_capture *)capture)->unanswered_flushes;
}

static void on_socket(uv_poll_t *poll, int status UNUSED, int events UNUSED) {
  struct stop_capture *stop = poll->data;
  send_orders(stop);
  if (!receive(stop) && stop->poll) return;
  if (!stop->listener) {
    take_reports(stop, UINT64_MAX);
    end_pass(stop, uv_now(stop->tick->loop) < stop->prompt_reads_until_ms);
  } else if (stop->unanswered_flushes || !stop->poll || stop->input.size > MAX_WAITING_BYTES) {
    stop->base.sink->on_pass(stop->base.sink, false);
  }
}

void stop_capture_hand_over(struct capture *capture, pid_t pid, uint64_t number) {
  order((struct stop_capture *)capture, (struct tracer_order){ORDER_TAKE, pid, .handover = number});
}

void stop_capture_release(struct capture *capture, pid_t pid) {
  order((struct stop_capture *)capture, (struct tracer_order){ORDER_RELEASE, .pid = pid});
}

static void on_tick(uv_timer_t *timer) { end_pass(timer->data, true); }

static void start(struct capture *capture) {
  struct stop_capture *stop = (struct stop_capture *)capture;
  const struct capture_config *config = stop->config;
  const struct traced_targets *targets = &config->traced;
  order(stop,
        (struct tracer_order){
            ORDER_SETTINGS,
            .settings = {capture_config_period_ns(config), config->clock, config->stack_bytes,
                         targets->last_pid, !config->off_cpu, capture_config_has_waits(config),
                         targets->takes_descendants && !stop->listener,
                         targets->on_all_sampled != NULL, stop->listener != NULL}});
  if (stop->listener) return;
  for (size_t i = 0; i < targets->pids.count; i++)
    order(stop, (struct tracer_order){ORDER_TARGET, .pid = targets->pids.items[i]});
  uv_timer_start(stop->tick, on_tick, BATCH_MS, BATCH_MS);
}

static void on_targets_known(struct capture *capture) {
  order((struct stop_capture *)capture, (struct tracer_order){.kind = ORDER_BEGIN});
}

static void read_now(struct capture *capture) {
  struct stop_capture *stop = (struct stop_capture *)capture;
  if (capture->is_out_of_time && stop->poll) close_socket(stop);
  if (capture->is_out_of_time) lose_tracer(stop);
  stop->unanswered_flushes += stop->poll != NULL;
  order(stop, (struct tracer_order){.kind = ORDER_FLUSH});
  if (!stop->listener) end_pass(stop, true);
}

static bool look_ahead(struct capture *capture, pid_t pid, struct address_space **space) {
  const struct stop_capture *stop = (struct stop_capture *)capture;
  const struct tracer_report *report;
  (void)space;  // All of it is reported again before the first sample.
  for (size_t offset = stop->next_report; (report = report_at(stop, offset));
       offset += tracer_report_bytes(report->text_bytes))
    if (report->kind == REPORT_RAN_EXEC && report->pid == pid) return true;
  return false;
}

static void learn_runtimes(struct capture *capture, const struct runtime_findings *findings) {
  struct stop_capture *stop = (struct stop_capture *)capture;
  VECTOR_EACH (found, &findings->found)
    order(stop, (struct tracer_order){ORDER_RUNTIME, .vdso = found->vdso, found->layout});
  if (findings->needs_prompt_read)
    stop->prompt_reads_until_ms = uv_now(stop->tick->loop) + HASTE_LASTS_MS;
}

static void end_sampling(struct capture *capture) {
  struct stop_capture *stop = (struct stop_capture *)capture;
  stop->has_ended = true;
  order(stop, (struct tracer_order){.kind = ORDER_END});
}

static void close_capture(struct capture *capture) {
  struct stop_capture *stop = (struct stop_capture *)capture;
  handle_close(stop->poll);
  handle_close(stop->tick);
  shutdown(stop->tracer.socket, SHUT_RDWR);
  helper_let_go(&stop->tracer);
  buffer_deinit(&stop->input);
  buffer_deinit(&stop->orders);
  VECTOR_FREE(&stop->cpu_time_ns);
  free(stop);
}

static void do_nothing(struct capture *capture UNUSED) {}

static bool check(const struct capture_config *config, struct error *error) {
  const struct traced_targets *targets = &config->traced;
  const char *obstacle = stop_capture_find_obstacle(config);
  if (obstacle) {
    return error_set(
        error, "the capture by stopping cannot give %s; leave that out, or choose another capture",
        obstacle);
  }
  if (!targets->pids.count) {
    return error_set(error,
                     "the capture by stopping takes one command, or processes by their ids (-p, or "
                     "target_pid in a config); give those alone, or choose another capture");
  }
  if (capture_config_period_ns(config) < NS_PER_S / STOP_MAX_FREQUENCY)
    return error_set(error,
                     "the capture by stopping takes at most %d samples a second; lower the rate",
                     STOP_MAX_FREQUENCY);
  if (targets->parent_socket) return trace_access_check_children(error);
  for (size_t i = 0; i < targets->pids.count; i++)
    if (!trace_access_check(targets->pids.items[i], error)) return false;
  return true;
}

static struct stop_capture *create(struct capture_config *config, struct capture_sink *sink,
                                   uv_loop_t *loop, struct trace_notes *notes,
                                   struct error *error) {
  static const struct capture_operations operations = {
      start,      on_targets_known, read_now,      do_nothing, look_ahead, NULL, learn_runtimes,
      do_nothing, end_sampling,     close_capture, NULL,       NULL,       NULL};
  struct stop_capture *stop = malloc(sizeof *stop);
  if (!stop) return error_out_of_memory(error), NULL;
  *stop = (struct stop_capture){{&operations, .sink = sink},
                                config,
                                notes,
                                .tracer.socket = -1,
                                .tick = handle_new_timer(loop, stop)};
  if (config->traced.parent_socket) {
    stop->tracer.socket = fcntl(config->traced.parent_socket, F_DUPFD_CLOEXEC, 0);
  } else {
    helper_start(&stop->tracer, TRACER_ARGUMENT, SOCK_STREAM);
  }
  stop->poll = stop->tracer.socket < 0 ? NULL : handle_new_poll(loop, stop->tracer.socket, stop);
  if (stop->poll && stop->tick) return stop;
  error_set(error, "cannot start the process that takes samples; check ulimit -u and ulimit -n");
  close_capture(&stop->base);
  return NULL;
}

struct capture *stop_capture_open(struct capture_config *config, struct capture_sink *sink,
                                  uv_loop_t *loop, struct trace_notes *notes, struct error *error) {
  return check(config, error) ? (struct capture *)create(config, sink, loop, notes, error) : NULL;
}

struct capture *stop_capture_open_beside(struct capture_config *config,
                                         struct tracer_listener *listener, uv_loop_t *loop,
                                         struct trace_notes *notes, struct error *error) {
  struct stop_capture *stop = trace_access_check_children(error)
                                  ? create(config, &listener->sink, loop, notes, error)
                                  : NULL;
  if (!stop) return NULL;
  stop->listener = listener;
  start(&stop->base);
  on_targets_known(&stop->base);
  return &stop->base;
}
