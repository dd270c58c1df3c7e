// tperf record: hosts linux.perf instances that write into a file.
#include <inttypes.h>

#include "src/base/handle.h"
#include "src/base/log.h"
#include "src/cli/commands.h"
#include "src/cli/output_file.h"
#include "src/cli/record_plan.h"
#include "src/cli/record_summary.h"
#include "src/cli/record_targets.h"
#include "src/cli/run_control.h"
#include "src/report/packet_reader.h"
#include "src/report/trace_stream.h"
#include "src/tracing/file_writer.h"
#include "src/tracing/wire.h"

enum {
  PROGRESS_MS = 200,
  STOP_TIMEOUT_MS = 60 * 1000,  // For the DWARF of a large program. A second Ctrl-C cuts it short.
};

struct hosted {
  struct data_source_host host;
  struct file_writer writer;
  struct data_source *source;
  struct recording *recording;
};

struct recording {
  struct record_options options;
  struct record_plan plan;
  struct record_targets targets;
  struct child child;
  struct run_control control;
  struct output_file output;
  struct trace_file file;
  struct profile profile;
  struct packet_reader reader;

  uv_loop_t loop;
  struct perf_context context;
  VECTOR(struct hosted) instances;
  size_t stopped_count;
  uv_timer_t *progress;
  bool shows_progress;
  uint64_t started_at_ms;
  uint64_t duration_ms;
};

static struct recording *recording_of(struct run_control *control) {
  return CONTAINER_OF(control, struct recording, control);
}

static struct sample_books sum_books(const struct recording *recording) {
  struct sample_books sum = {0};
  VECTOR_EACH (hosted, &recording->instances) {
    const struct sample_books *books = perf_instance_books(hosted->source);
    sum.written += books->written;
    sum.skipped += books->skipped;
    sum.lost += books->lost;
    sum.missed_periods += books->missed_periods;
    sum.throttled_ns += books->throttled_ns;
  }
  return sum;
}

// A job in the background leaves the terminal alone. The cursor goes back to the line's start, so
// that what the command prints overwrites the line and is not appended to it.
static void show_progress(struct recording *recording) {
  if (!recording->shows_progress || tcgetpgrp(STDERR_FILENO) != getpgrp()) return;
  struct sample_books books = sum_books(recording);
  uint64_t time_ms = recording->duration_ms ?: uv_now(&recording->loop) - recording->started_at_ms;
  fprintf(stderr, "\033[Ktperf: %.1f s, %" PRIu64 " samples, %" PRIu64 " lost%s\r",
          (double)time_ms / 1e3, books.written, books.lost + books.skipped,
          recording->control.is_over ? "; reading debug files (Ctrl-C skips them)" : "");
}

static void on_progress(uv_timer_t *timer) {
  struct recording *recording = timer->data;
  if (recording->file.failure) run_control_give_up(&recording->control);
  show_progress(recording);
}

static void on_enough(struct run_control *control) {
  struct recording *recording = recording_of(control);
  recording->duration_ms = uv_now(&recording->loop) - recording->started_at_ms;
  VECTOR_EACH (hosted, &recording->instances) perf_instance_end_sampling(hosted->source);
}

// The stop comes after the command's exit, at which a runtime may write the names of its code.
static void on_over(struct run_control *control) {
  VECTOR_EACH (hosted, &recording_of(control)->instances) hosted->source->stop(hosted->source);
}

static void on_hurry(struct run_control *control) {
  VECTOR_EACH (hosted, &recording_of(control)->instances) perf_instance_hurry(hosted->source);
}

static void on_stopped(struct data_source_host *host) {
  struct recording *recording = CONTAINER_OF(host, struct hosted, host)->recording;
  if (++recording->stopped_count == recording->instances.count) uv_stop(&recording->loop);
}

static void on_written(void *context, const uint8_t *bytes, size_t size) {
  trace_stream_visit(cursor_over(bytes, size), packet_reader_visit, context);
}

static bool start_instances(struct recording *recording, struct error *error) {
  if (!VECTOR_RESERVE(&recording->instances, recording->plan.sources.count))
    return error_out_of_memory(error);
  VECTOR_EACH (planned, &recording->plan.sources) {
    Pb__DataSourceConfig config = PB__DATA_SOURCE_CONFIG__INIT;
    WIRE_SET(config, perf_event_config,
             ((ProtobufCBinaryData){planned->event_config.size, planned->event_config.data}));
    WIRE_SET(config, stop_timeout_ms, STOP_TIMEOUT_MS);
    config.legacy_config = (char *)planned->options.data;

    struct hosted *hosted = &recording->instances.items[recording->instances.count];
    file_writer_init(&hosted->writer, &recording->file);
    hosted->recording = recording;
    hosted->host = (struct data_source_host){recording->instances.count + 1, &hosted->writer.writer,
                                             .on_stopped = on_stopped};
    hosted->source = perf_instance_start(&recording->context, &hosted->host, &config);
    if (!hosted->source) return error_set(error, "%.600s", recording->context.refusal.message);
    recording->instances.count++;
    hosted->host.writer->flush(hosted->host.writer);
  }
  return !recording->file.failure ||
         output_file_fail(&recording->output, recording->file.failure, error);
}

static bool open_output(struct recording *recording, struct error *error) {
  if (!output_file_open(&recording->output, recording->options.output, 0600, error)) return false;
  if (isatty(recording->output.fd))
    return error_set(error,
                     "a trace is binary, and this is a terminal; redirect it, or give -o FILE");
  recording->reader.profile = &recording->profile;
  recording->file =
      (struct trace_file){recording->output.fd, recording->options.is_quiet ? NULL : on_written,
                          .context = &recording->reader};
  return true;
}

static bool prepare(struct recording *recording, struct error *error) {
  struct record_options *options = &recording->options;
  if (!record_plan_make(&recording->plan, options, error) || !open_output(recording, error))
    return false;
  if (options->command &&
      !child_fork(&recording->child, options->command, !strcmp(recording->output.name, "-"), error))
    return false;
  // With these ignored, a closed pipe and a limit on the file's size are errors like a full disk.
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  if (!perf_context_init(&recording->context, &recording->loop, error)) return false;
  recording->context.hides_refusals = true;
  recording->progress = handle_new_timer(&recording->loop, recording);
  return (recording->progress || error_out_of_memory(error)) &&
         record_targets_choose(&recording->targets, options, recording->child.pid,
                               &recording->context, error) &&
         start_instances(recording, error) &&
         run_control_start(&recording->control, &recording->loop,
                           (struct pid_list){options->pids.items, options->pids.count},
                           recording->plan.duration_ms, error);
}

static void summarize(const struct recording *recording) {
  // The kernel does not count the time of descendants that we ended together with their parent.
  bool is_whole = recording->context.is_of_new_processes && recording->instances.count == 1 &&
                  !recording->child.family.count;
  record_summary_print(&(struct record_summary){
      &recording->profile, sum_books(recording), recording->output.name,
      recording->file.written_bytes, recording->duration_ms,
      is_whole ? &recording->child.usage : NULL, recording->context.tasks.threads.count,
      recording->context.sees_only_user_time});
}

// Returns the exit status, with an error unless that is the command's.
static int record(struct recording *recording, struct error *error) {
  if (!prepare(recording, error)) return EXIT_FAILURE;
  if (recording->child.pid && !child_release(&recording->child, error)) return EXIT_CANNOT_START;
  if (!output_file_publish(&recording->output, error)) return EXIT_FAILURE;

  recording->shows_progress = !recording->options.is_quiet && isatty(STDERR_FILENO) &&
                              strcmp(getenv("TERM") ?: "", "dumb") != 0;
  recording->started_at_ms = uv_now(&recording->loop);
  uv_timer_start(recording->progress, on_progress, PROGRESS_MS, PROGRESS_MS);
  uv_run(&recording->loop, UV_RUN_DEFAULT);
  if (recording->shows_progress) fputs("\033[K", stderr);

  *error->message = '\0';
  if (!recording->file.failure) {
    if (!recording->options.is_quiet) summarize(recording);
    return run_control_exit_status(&recording->control);
  }
  log_line("the trace is readable, but ends after %" PRIu64 " KiB",
           recording->file.written_bytes / KIB);
  output_file_fail(&recording->output, recording->file.failure, error);
  return EXIT_FAILURE;
}

static void release(struct recording *recording) {
  child_deinit(&recording->child);
  VECTOR_EACH (hosted, &recording->instances) hosted->source->destroy(hosted->source);
  VECTOR_FREE(&recording->instances);
  perf_context_deinit(&recording->context);
  run_control_deinit(&recording->control);
  handle_close(recording->progress);
  uv_run(&recording->loop, UV_RUN_DEFAULT);
  uv_loop_close(&recording->loop);
  packet_reader_deinit(&recording->reader);
  profile_deinit(&recording->profile);
  trace_file_deinit(&recording->file);
  output_file_deinit(&recording->output);
  record_targets_deinit(&recording->targets);
  record_plan_deinit(&recording->plan);
  record_options_deinit(&recording->options);
}

int record_main(int argc, char **argv) {
  struct recording recording = {
      .control = {&recording.child, on_enough, on_over, .on_hurry = on_hurry}};
  struct error error;
  record_options_parse(&recording.options, argc, argv);
  int status = uv_loop_init(&recording.loop);
  if (status) {
    log_line("cannot start: %s; check ulimit -n", uv_strerror(status));
    return EXIT_FAILURE;
  }
  status = record(&recording, &error);
  if (*error.message) log_line("%s", error.message);
  release(&recording);
  return status;
}
