#include "src/session/recording.h"

#include <inttypes.h>

#include "src/base/handle.h"
#include "src/base/log.h"
#include "src/cli/commands/commands.h"
#include "src/tracing/wire.h"

enum {
  PROGRESS_MS = 200,
  STOP_TIMEOUT_MS = 60 * 1000,  // For the DWARF of a large program. A second Ctrl-C cuts it short.
};

static struct recording *recording_of(struct run_control *control) {
  return CONTAINER_OF(control, struct recording, control);
}

// A job in the background leaves the terminal alone.
static bool owns_terminal(const struct recording *recording) {
  return recording->shows_progress && tcgetpgrp(STDERR_FILENO) == getpgrp();
}

// The cursor goes back to the line's start, so that what the command prints overwrites the line and
// is not appended to it.
static void show_progress(struct recording *recording) {
  if (!owns_terminal(recording)) return;
  // The command's last words, and ours about waiting for it, have the line to themselves.
  if (recording->control.has_enough && !recording->control.is_over) return;
  uint64_t time_ms = recording->duration_ms ?: uv_now(&recording->loop) - recording->started_at_ms;
  fprintf(stderr, "\033[Ktperf: %.1f s, ", (double)time_ms / 1e3);
  recording->print_progress(recording);
  fputs(recording->control.is_over ? "; reading debug files (Ctrl-C skips them)\r" : "\r", stderr);
}

static void note_failure(struct recording *recording, const struct trace_part *part) {
  if (!part->file.failure || *recording->failure.message) return;
  log_line("the trace is readable, but ends after %" PRIu64 " KiB", part->file.written_bytes / KIB);
  output_file_fail(&part->output, part->file.failure, &recording->failure);
}

static void on_progress(uv_timer_t *timer) {
  struct recording *recording = timer->data;
  note_failure(recording, recording->part);
  if (*recording->failure.message) run_control_give_up(&recording->control);
  show_progress(recording);
}

#define CALL_EACH_SOURCE(recording, method)                \
  for (size_t i = 0; i < (recording)->instance_count; i++) \
  (recording)->instances[i].source->method((recording)->instances[i].source)

bool recording_may_miss_descendants(const struct recording *recording) {
  return recording->child.pid && !recording->child.awaited &&
         !recording->ending.waits_for_descendants &&
         run_control_is_undisturbed(&recording->control);
}

static void on_enough(struct run_control *control) {
  struct recording *recording = recording_of(control);
  recording->duration_ms = uv_now(&recording->loop) - recording->started_at_ms;
  if (recording->on_command_exit && recording_may_miss_descendants(recording))
    recording->on_command_exit(recording);
  uv_timer_stop(recording->rotator);
  CALL_EACH_SOURCE(recording, end_sampling);
  if (owns_terminal(recording)) fputs("\033[K", stderr);
}

// The stop comes after the command's exit, at which a runtime may write the names of its code.
static void on_over(struct run_control *control) {
  struct recording *recording = recording_of(control);
  recording->unrecorded_ms =
      uv_now(&recording->loop) - recording->started_at_ms - recording->duration_ms;
  CALL_EACH_SOURCE(recording, stop);
}

static void on_hurry(struct run_control *control) {
  CALL_EACH_SOURCE(recording_of(control), hurry);
}

static void on_stopped(struct data_source_host *host) {
  struct recording *recording = CONTAINER_OF(host, struct hosted, host)->recording;
  if (++recording->stopped_count == recording->instance_count) uv_stop(&recording->loop);
}

static bool is_rotating_files(const struct recording *recording) {
  return recording->rotation.period_ms && !recording->on_profile;
}

static bool open_part(struct recording *recording, struct trace_part *part, const char *output,
                      struct error *error) {
  bool is_rotating = is_rotating_files(recording);
  return trace_part_open(part,
                         is_rotating ? rotation_next_name(&recording->rotation) : strdup(output),
                         recording->keeps_profile || !(recording->is_quiet || is_rotating), error);
}

static bool publish_part(struct recording *recording, struct trace_part *part,
                         struct error *error) {
  if (!output_file_publish(&part->output, error)) return false;
  if (is_rotating_files(recording)) rotation_add(&recording->rotation, part->output.fd);
  return true;
}

static bool is_cut(const struct recording *recording) {
  for (size_t i = 0; i < recording->instance_count; i++)
    if (recording->instances[i].host.is_cut) return true;
  return recording->child.is_lost;
}

static void finish_part(struct recording *recording, struct trace_part *part) {
  if (!is_cut(recording)) trace_file_finish(&part->file);
  note_failure(recording, part);
  recording->written_bytes += part->file.written_bytes;
  if (recording->on_profile) recording->on_profile(recording, &part->profile);
}

static void finish_ended_part(struct recording *recording) {
  finish_part(recording, recording->ended_part);
  trace_part_deinit(recording->ended_part);
  recording->ended_part = NULL;
}

static void begin_writing(struct file_writer *writer, struct trace_part *part) {
  file_writer_init(writer, &part->file);
  writer->writer.flush(&writer->writer);
}

// The next part gets its name once it has a packet.
static bool start_next_part(struct recording *recording, struct file_writer *writer) {
  struct trace_part *next = &recording->parts[recording->part == recording->parts];
  if (!open_part(recording, next, recording->part->name, &recording->failure)) return false;
  begin_writing(writer, next);
  if (next->file.failure)
    return output_file_fail(&next->output, next->file.failure, &recording->failure);
  if (!publish_part(recording, next, &recording->failure)) return false;
  recording->ended_part = recording->part;
  recording->part = next;
  return true;
}

// The first source to get here starts the next part.
static struct trace_writer *on_part_ended(struct data_source_host *host) {
  struct hosted *hosted = CONTAINER_OF(host, struct hosted, host);
  struct recording *recording = hosted->recording;
  struct file_writer writer;
  host->writer->flush(host->writer);
  note_failure(recording, recording->part);
  if (*recording->failure.message) return NULL;
  if (recording->ended_part) {
    begin_writing(&writer, recording->part);
  } else if (!start_next_part(recording, &writer)) {
    return NULL;
  }
  hosted->writer = writer;
  file_writer_init(&hosted->ended_writer, &recording->ended_part->file);
  return &hosted->ended_writer.writer;
}

static void on_part_complete(struct data_source_host *host) {
  struct recording *recording = CONTAINER_OF(host, struct hosted, host)->recording;
  if (!--recording->sources_in_ended_part) finish_ended_part(recording);
}

static void rotate(uv_timer_t *timer) {
  struct recording *recording = timer->data;
  if (recording->sources_in_ended_part) return;
  recording->sources_in_ended_part = recording->instance_count;
  for (size_t i = 0; i < recording->instance_count; i++)
    recording->instances[i].source->end_part(recording->instances[i].source,
                                             MIN(recording->rotation.period_ms, STOP_TIMEOUT_MS));
}

bool recording_prepare(struct recording *recording, const char *output, char **command,
                       char **variables, struct error *error) {
  int failure = uv_loop_init(&recording->loop);
  if (failure) return error_set(error, "cannot start: %s; check ulimit -n", uv_strerror(failure));
  recording->has_loop = true;
  recording->control = (struct run_control){&recording->child, on_enough, on_over, on_hurry,
                                            .kill_after_ms = recording->ending.kill_after_ms};
  recording->part = recording->parts;
  if (is_rotating_files(recording) && !rotation_init(&recording->rotation, output))
    return error_out_of_memory(error);
  if (!open_part(recording, recording->part, output, error)) return false;
  struct child_options launch = {
      command,
      variables,
      recording->on_profile || !strcmp(recording->part->output.name, "-"),
      recording->ending.waits_for_descendants,
      recording->traces_command,
      recording->keeps_terminal};
  if (command && !child_fork(&recording->child, launch, error)) return false;
  // With these ignored, a closed pipe and a limit on the file's size are errors like a full disk.
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  recording->progress = handle_new_timer(&recording->loop, recording);
  recording->rotator = handle_new_timer(&recording->loop, recording);
  return (recording->progress && recording->rotator) || error_out_of_memory(error);
}

bool recording_add_source(struct recording *recording, struct instance_context *context,
                          Pb__DataSourceConfig config, struct error *error) {
  struct hosted *hosted = &recording->instances[recording->instance_count];
  WIRE_SET(config, stop_timeout_ms, STOP_TIMEOUT_MS);
  file_writer_init(&hosted->writer, &recording->part->file);
  hosted->recording = recording;
  hosted->host = (struct data_source_host){recording->instance_count + 1, &hosted->writer.writer,
                                           .on_stopped = on_stopped, .on_part_ended = on_part_ended,
                                           on_part_complete};
  context->hides_refusals = true;
  hosted->source = instance_start(context, &hosted->host, &config);
  if (!hosted->source) return error_set(error, "%.600s", context->refusal.message);
  recording->instance_count++;
  hosted->host.writer->flush(hosted->host.writer);
  const struct trace_part *part = recording->part;
  return !part->file.failure || output_file_fail(&part->output, part->file.failure, error);
}

bool recording_run(struct recording *recording, struct pid_list pids, uint64_t duration_ms,
                   int *status, struct error *error) {
  *status = EXIT_FAILURE;
  if (!run_control_start(&recording->control, &recording->loop, pids, duration_ms, error))
    return false;
  if (recording->child.pid && !child_release(&recording->child, error)) {
    *status = EXIT_CANNOT_START;
    return false;
  }
  if (!publish_part(recording, recording->part, error)) return false;

  recording->shows_progress =
      !recording->is_quiet && isatty(STDERR_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
  recording->started_at_ms = uv_now(&recording->loop);
  uv_timer_start(recording->progress, on_progress, PROGRESS_MS, PROGRESS_MS);
  uint64_t period_ms = recording->rotation.period_ms;
  if (period_ms) uv_timer_start(recording->rotator, rotate, period_ms, period_ms);
  uv_run(&recording->loop, UV_RUN_DEFAULT);
  if (recording->shows_progress) fputs("\033[K", stderr);
  if (recording->ended_part) finish_ended_part(recording);
  finish_part(recording, recording->part);
  *error = recording->failure;
  if (*error->message) return false;
  *status = run_control_exit_status(&recording->control);
  return true;
}

void recording_destroy_sources(struct recording *recording) {
  child_deinit(&recording->child);
  CALL_EACH_SOURCE(recording, destroy);
}

void recording_deinit(struct recording *recording) {
  if (!recording->has_loop) return;
  run_control_deinit(&recording->control);
  handle_close(recording->progress);
  handle_close(recording->rotator);
  uv_run(&recording->loop, UV_RUN_DEFAULT);
  uv_loop_close(&recording->loop);
  for (size_t i = 0; i < COUNT_OF(recording->parts); i++) trace_part_deinit(&recording->parts[i]);
  rotation_deinit(&recording->rotation);
}
