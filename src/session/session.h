// Runs a profiler's data sources in this process, with no tracing service, until the command or the
// targets end. The trace is written in parts, and each finished part goes to a sink. `record`,
// `heap`, `top` and `stacks` differ only in their profiler, options and sink.
#pragma once

#include "src/profiling/common/instance.h"
#include "src/report/read/packet_reader.h"
#include "src/session/output_file.h"
#include "src/session/rotation.h"
#include "src/session/run_control.h"
#include "src/tracing/file_writer.h"

enum { MAX_HOSTED_SOURCES = 64 };

struct session_options {
  char **command;          // Null if there is none.
  const char *output;      // Null to write no file.
  uint64_t duration_ms;    // Zero for no limit.
  uint64_t part_ms;        // How often a new part starts. Zero for one part.
  uint64_t kept_files;     // How many of the latest parts stay on disk. Zero for all.
  uint64_t kill_after_ms;  // As in run_control.
  bool waits_for_descendants;
  bool is_quiet;
  bool is_group_readable;
  bool keeps_terminal;  // Whether the sink draws on it, so that the command must not.
};

// A whole trace. It points into itself, so it must not move.
struct trace_part {
  char *name;  // Null if the part is not open.
  struct output_file output;
  bool is_locked;
  struct trace_file file;
  struct profile profile;  // Of what was written.
  struct packet_reader reader;
};

struct session;

struct session_profiler {
  // Before the command is forked: sets its variables, and whether it is traced.
  bool (*prepare)(struct session *session, struct child_options *child, struct error *error);
  // While the command is held before its exec: calls session_add_source.
  bool (*start)(struct session *session, struct error *error);
  void (*print_progress)(const struct session *session);  // The end of the line, on stderr.
  void (*on_sampling_ended)(struct session *session);
  // After any of the above, or none. The sources are gone.
  void (*deinit)(struct session *session);
};

struct session_sink {
  // Gets each part once it is complete, and may take over its profile, which is empty if the part
  // is one of many files or of a quiet session's file. The sources still exist at the last part.
  // After a failure, no more parts come.
  bool (*take_part)(struct session *session, struct trace_part *part, bool is_last,
                    struct error *error);
  // May be null. Called once the command runs, and then often enough to answer keys.
  void (*on_tick)(struct session *session);
};

struct hosted_source {
  struct data_source_host host;
  struct file_writer writer;
  struct file_writer ended_writer;  // Into the part before.
  struct data_source *source;
  struct session *session;
};

// A profiler's own struct starts with this one.
struct session {
  // The caller sets these, and zeroes the rest:
  struct session_options options;
  struct session_sink sink;

  const struct session_profiler *profiler;
  uv_loop_t loop;
  struct child child;
  struct run_control control;
  struct rotation rotation;
  struct trace_part parts[2];
  struct trace_part *part;        // The latest.
  struct trace_part *ended_part;  // The one before, until it is complete. Otherwise null.
  size_t sources_in_ended_part;   // Or about to end the latest.
  uint64_t written_bytes;         // Of the parts that are complete.
  struct error failure;           // Empty unless a part could not be made, written or taken.
  struct hosted_source sources[MAX_HOSTED_SOURCES];
  size_t source_count;
  size_t stopped_count;
  uv_timer_t *part_timer;
  uv_timer_t *tick_timer;
  uv_timer_t *save_timer;
  bool shows_progress;
  uint64_t started_at_ms;
  uint64_t duration_ms;
  uint64_t unrecorded_ms;  // How long the command ran on after that.
};

// Does everything from the start to the clean-up, and logs any failure. Without a command, the
// session ends with the last of `pids`. Returns the exit status, which is the command's if all went
// well.
int session_run(struct session *session, const struct session_profiler *profiler,
                struct pid_list pids);

// `config` is as for instance_open.
bool session_add_source(struct session *session, struct instance_context *context, void *config,
                        struct error *error);

static inline const struct instance *session_instance(const struct session *session, size_t index) {
  return instance_of(session->sources[index].source);
}

// Whether the session ended by the command's own exit, without a wait for its descendants.
bool session_may_miss_descendants(const struct session *session);
