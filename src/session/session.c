#include "src/session/session.h"

#include <inttypes.h>
#include <sys/file.h>

#include "src/base/handle.h"
#include "src/base/log.h"

enum {
  PROGRESS_MS = 200,
  SINK_TICK_MS = 30,
  SAVE_MS = 600,  // A kill may cost a second, some of which a sample spends before it is written.
  STOP_TIMEOUT_MS = 60 * 1000,  // For the DWARF of a large program. A second Ctrl-C cuts it short.
};

static struct session *session_of(struct run_control *control) {
  return CONTAINER_OF(control, struct session, control);
}

// A job in the background leaves the terminal alone.
static bool owns_terminal(const struct session *session) {
  return session->shows_progress && tcgetpgrp(STDERR_FILENO) == getpgrp();
}

// The cursor goes back to the line's start, so that what the command prints overwrites the line and
// is not appended to it.
static void show_progress(struct session *session) {
  if (!owns_terminal(session)) return;
  // The command's last words, and ours about waiting for it, have the line to themselves.
  if (session->control.has_sampling_ended && !session->control.is_finished) return;
  uint64_t time_ms = session->duration_ms ?: uv_now(&session->loop) - session->started_at_ms;
  fprintf(stderr, "\033[Ktperf: %.1f s, ", (double)time_ms / 1e3);
  session->profiler->print_progress(session);
  fputs(session->control.is_finished ? "; reading debug files (Ctrl-C skips them)\r" : "\r",
        stderr);
}

static void note_failure(struct session *session, const struct trace_part *part) {
  if (!part->file.failure || *session->failure.message) return;
  log_line("the trace is readable, but ends after %" PRIu64 " KiB", part->file.written_bytes / KIB);
  output_file_fail(&part->output, part->file.failure, &session->failure);
}

static void on_tick(uv_timer_t *timer) {
  struct session *session = timer->data;
  if (session->sink.on_tick) session->sink.on_tick(session);
  note_failure(session, session->part);
  if (*session->failure.message) run_control_end_sampling(&session->control);
  show_progress(session);
}

static void on_save_due(uv_timer_t *timer) {
  const struct session *session = timer->data;
  if (session->ended_part) trace_file_save(&session->ended_part->file);
  trace_file_save(&session->part->file);
}

#define CALL_EACH_SOURCE(session, method)              \
  for (size_t i = 0; i < (session)->source_count; i++) \
  (session)->sources[i].source->method((session)->sources[i].source)

bool session_may_miss_descendants(const struct session *session) {
  return session->child.pid && !session->child.own_child &&
         !session->options.waits_for_descendants && run_control_is_uninterrupted(&session->control);
}

static void on_sampling_ended(struct run_control *control) {
  struct session *session = session_of(control);
  session->duration_ms = uv_now(&session->loop) - session->started_at_ms;
  session->profiler->on_sampling_ended(session);
  uv_timer_stop(session->part_timer);
  CALL_EACH_SOURCE(session, end_sampling);
  if (owns_terminal(session)) fputs("\033[K", stderr);
}

// The stop comes after the command's exit, at which a runtime may write the names of its code.
static void on_finished(struct run_control *control) {
  struct session *session = session_of(control);
  session->unrecorded_ms = uv_now(&session->loop) - session->started_at_ms - session->duration_ms;
  CALL_EACH_SOURCE(session, stop);
}

static void on_late_signal(struct run_control *control) {
  CALL_EACH_SOURCE(session_of(control), cancel_lookup);
}

static void on_stopped(struct data_source_host *host) {
  struct session *session = CONTAINER_OF(host, struct hosted_source, host)->session;
  if (++session->stopped_count == session->source_count) uv_stop(&session->loop);
}

static bool is_rotating_files(const struct session *session) {
  return session->options.part_ms && session->options.output;
}

static void on_written(void *reader, const uint8_t *bytes, size_t size) {
  trace_stream_visit(cursor_over(bytes, size), packet_reader_visit, reader);
}

// The part needs close_part whether or not this succeeds.
static bool open_part(struct session *session, struct trace_part *part, struct error *error) {
  const struct session_options *options = &session->options;
  bool keeps_profile = !options->output || !(options->is_quiet || is_rotating_files(session));
  part->name = is_rotating_files(session) ? rotation_next_name(&session->rotation)
                                          : strdup(options->output ?: "");
  if (!part->name) return error_out_of_memory(error);
  part->output = (struct output_file){part->name, .fd = -1, .exit_pipe = -1};
  mode_t mode = options->is_group_readable ? 0640 : 0600;
  if (options->output && !output_file_open(&part->output, part->name, mode, error)) return false;
  // The lock tells `tperf push --follow` that the file still grows.
  part->is_locked = is_rotating_files(session) && !flock(part->output.fd, LOCK_EX | LOCK_NB);
  part->reader = (struct packet_reader){
      &part->profile, .options = {.by_thread = true, .heap_intervals = TREND_INTERVALS}};
  part->file = (struct trace_file){part->output.fd, keeps_profile ? on_written : NULL,
                                   .context = &part->reader, .is_compressed = options->output};
  return !isatty(part->output.fd) ||
         error_set(error,
                   "a trace is binary, and this is a terminal; redirect it, or give -o FILE");
}

static void close_part(struct trace_part *part) {
  packet_reader_deinit(&part->reader);
  profile_deinit(&part->profile);
  trace_file_deinit(&part->file);
  if (part->is_locked) flock(part->output.fd, LOCK_UN);  // A fork of ours may share the descriptor.
  output_file_deinit(&part->output);
  free(part->name);
  *part = (struct trace_part){0};
}

static bool publish_part(struct session *session, struct trace_part *part, struct error *error) {
  if (!output_file_publish(&part->output, error)) return false;
  if (is_rotating_files(session)) rotation_add(&session->rotation, part->output.fd);
  return true;
}

static bool is_cut(const struct session *session) {
  for (size_t i = 0; i < session->source_count; i++)
    if (session->sources[i].host.is_cut) return true;
  return session->child.is_status_unknown;
}

static void finish_part(struct session *session, struct trace_part *part) {
  if (!is_cut(session)) trace_file_finish(&part->file);
  note_failure(session, part);
  session->written_bytes += part->file.written_bytes;
  struct error error;
  if (!*session->failure.message &&
      !session->sink.take_part(session, part, part == session->part, &error))
    session->failure = error;
}

static void finish_ended_part(struct session *session) {
  finish_part(session, session->ended_part);
  close_part(session->ended_part);
  session->ended_part = NULL;
}

static void begin_writing(struct file_writer *writer, struct trace_part *part) {
  file_writer_init(writer, &part->file);
  writer->writer.flush(&writer->writer);
}

// The next part gets its name once it has a packet.
static bool start_next_part(struct session *session, struct file_writer *writer) {
  struct trace_part *next = &session->parts[session->part == session->parts];
  if (!open_part(session, next, &session->failure)) return false;
  begin_writing(writer, next);
  if (next->file.failure)
    return output_file_fail(&next->output, next->file.failure, &session->failure);
  if (!publish_part(session, next, &session->failure)) return false;
  session->ended_part = session->part;
  session->part = next;
  return true;
}

// The first source to get here starts the next part.
static struct trace_writer *on_part_ended(struct data_source_host *host) {
  struct hosted_source *hosted = CONTAINER_OF(host, struct hosted_source, host);
  struct session *session = hosted->session;
  struct file_writer writer;
  host->writer->flush(host->writer);
  note_failure(session, session->part);
  if (*session->failure.message) return NULL;
  if (session->ended_part) {
    begin_writing(&writer, session->part);
  } else if (!start_next_part(session, &writer)) {
    return NULL;
  }
  hosted->writer = writer;
  file_writer_init(&hosted->ended_writer, &session->ended_part->file);
  return &hosted->ended_writer.writer;
}

static void on_part_complete(struct data_source_host *host) {
  struct session *session = CONTAINER_OF(host, struct hosted_source, host)->session;
  if (!--session->sources_in_ended_part) finish_ended_part(session);
}

static void rotate(uv_timer_t *timer) {
  struct session *session = timer->data;
  if (session->sources_in_ended_part) return;
  session->sources_in_ended_part = session->source_count;
  for (size_t i = 0; i < session->source_count; i++)
    session->sources[i].source->end_part(session->sources[i].source,
                                         MIN(session->options.part_ms, STOP_TIMEOUT_MS));
}

// The profiler starts after the fork, so that the command inherits no limit or priority of ours.
static bool start(struct session *session, struct child_options child, struct error *error) {
  const struct session_options *options = &session->options;
  session->part = session->parts;
  if (is_rotating_files(session) &&
      !rotation_init(&session->rotation, options->output, options->kept_files))
    return error_out_of_memory(error);
  if (!open_part(session, session->part, error)) return false;
  child.prints_to_stderr = !options->output || !strcmp(session->part->output.name, "-");
  if (child.command && !child_fork(&session->child, child, error)) return false;
  // With these ignored, a closed pipe and a limit on the file's size are errors like a full disk.
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  session->tick_timer = handle_new_timer(&session->loop, session);
  session->part_timer = handle_new_timer(&session->loop, session);
  session->save_timer = handle_new_timer(&session->loop, session);
  if (!session->tick_timer || !session->part_timer || !session->save_timer)
    return error_out_of_memory(error);
  return session->profiler->start(session, error);
}

bool session_add_source(struct session *session, struct instance_context *context, void *config,
                        struct error *error) {
  struct hosted_source *hosted = &session->sources[session->source_count];
  file_writer_init(&hosted->writer, &session->part->file);
  hosted->session = session;
  hosted->host = (struct data_source_host){session->source_count + 1, &hosted->writer.writer,
                                           .on_stopped = on_stopped, .on_part_ended = on_part_ended,
                                           on_part_complete};
  context->has_summary = true;
  hosted->source = instance_open(context, &hosted->host, NULL, config, STOP_TIMEOUT_MS, error);
  if (!hosted->source) return false;
  session->source_count++;
  hosted->host.writer->flush(hosted->host.writer);
  const struct trace_part *part = session->part;
  return !part->file.failure || output_file_fail(&part->output, part->file.failure, error);
}

// Sets the error on failure, and otherwise leaves it empty.
static int run(struct session *session, struct child_options child, struct pid_list pids,
               struct error *error) {
  const struct session_options *options = &session->options;
  session->control = (struct run_control){&session->child, on_sampling_ended, on_finished,
                                          on_late_signal, .kill_after_ms = options->kill_after_ms};
  if (!start(session, child, error) ||
      !run_control_start(&session->control, &session->loop, pids, options->duration_ms, error))
    return EXIT_FAILURE;
  if (session->child.pid && !child_release(&session->child, error)) return EXIT_CANNOT_START;
  if (!publish_part(session, session->part, error)) return EXIT_FAILURE;

  session->shows_progress =
      !options->is_quiet && isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
  session->started_at_ms = uv_now(&session->loop);
  uint64_t tick_ms = session->sink.on_tick ? SINK_TICK_MS : PROGRESS_MS;
  uv_timer_start(session->tick_timer, on_tick, tick_ms, tick_ms);
  uv_timer_start(session->save_timer, on_save_due, SAVE_MS, SAVE_MS);
  if (options->part_ms)
    uv_timer_start(session->part_timer, rotate, options->part_ms, options->part_ms);
  uv_run(&session->loop, UV_RUN_DEFAULT);
  if (session->shows_progress) fputs("\033[K", stderr);
  if (session->ended_part) finish_ended_part(session);
  finish_part(session, session->part);
  *error = session->failure;
  return *error->message ? EXIT_FAILURE : run_control_exit_status(&session->control);
}

static bool open_loop(uv_loop_t *loop, struct error *error) {
  int failure = uv_loop_init(loop);
  return !failure || error_set(error, "cannot start: %s; check ulimit -n", uv_strerror(failure));
}

int session_run(struct session *session, const struct session_profiler *profiler,
                struct pid_list pids) {
  const struct session_options *options = &session->options;
  struct child_options child = {options->command,
                                .awaits_descendants = options->waits_for_descendants,
                                .has_no_terminal = options->keeps_terminal};
  struct error error;
  session->profiler = profiler;
  // The profiler checks its limits first, since libuv aborts if it has too few descriptors.
  bool has_loop = profiler->prepare(session, &child, &error) && open_loop(&session->loop, &error);
  int status = has_loop ? run(session, child, pids, &error) : EXIT_FAILURE;
  if (*error.message) log_line("%s", error.message);
  child_deinit(&session->child);
  CALL_EACH_SOURCE(session, destroy);
  profiler->deinit(session);
  if (!has_loop) return status;
  run_control_deinit(&session->control);
  handle_close(session->tick_timer);
  handle_close(session->part_timer);
  handle_close(session->save_timer);
  uv_run(&session->loop, UV_RUN_DEFAULT);
  uv_loop_close(&session->loop);
  for (size_t i = 0; i < COUNT_OF(session->parts); i++) close_part(&session->parts[i]);
  rotation_deinit(&session->rotation);
  return status;
}
