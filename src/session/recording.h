// What `tperf record` and `tperf heap` share: a command, and data sources that write into a file
// until it ends. Each mistake sets the error and returns false.
#pragma once

#include "src/profiling/common/instance.h"
#include "src/session/rotation.h"
#include "src/session/run_control.h"
#include "src/session/trace_part.h"

enum { MAX_HOSTED_SOURCES = 64 };

struct hosted {
  struct data_source_host host;
  struct file_writer writer;
  struct file_writer ended_writer;  // Into the part before.
  struct data_source *source;
  struct recording *recording;
};

struct recording {
  // The caller sets these, and zeroes the rest:
  bool is_quiet;
  bool keeps_profile;  // Although it is quiet.
  bool traces_command;
  struct ending_options ending;
  void (*print_progress)(const struct recording *recording);  // Its part of the line, on stderr.
  // May be null. It is called when the recording ends, if recording_may_miss_descendants.
  void (*on_command_exit)(struct recording *recording);
  struct rotation rotation;
  // May be null. With it, the parts of a rotation are no files. It takes over each one's profile.
  void (*on_profile)(struct recording *recording, struct profile *profile);
  bool keeps_terminal;  // For us alone, and not for the command.

  uv_loop_t loop;
  bool has_loop;
  struct child child;
  struct run_control control;
  struct trace_part parts[2];
  struct trace_part *part;        // The latest.
  struct trace_part *ended_part;  // The one before, until it is complete. Otherwise null.
  size_t sources_in_ended_part;   // Or about to end the latest.
  uint64_t written_bytes;         // Of the parts that are complete.
  struct error failure;           // Empty unless a part could not be made or written.
  uv_timer_t *rotator;
  struct hosted instances[MAX_HOSTED_SOURCES];
  size_t instance_count;
  size_t stopped_count;
  uv_timer_t *progress;
  bool shows_progress;
  uint64_t started_at_ms;
  uint64_t duration_ms;
  uint64_t unrecorded_ms;  // How long the command ran on after that.
};

// Opens the output, and forks the command if there is one, with these variables if they are not
// null.
bool recording_prepare(struct recording *recording, const char *output, char **command,
                       char **variables, struct error *error);

bool recording_add_source(struct recording *recording, struct instance_context *context,
                          Pb__DataSourceConfig config, struct error *error);

// Records until the command or the last of `pids` ends. Zero is no time limit. On failure it gives
// the exit status, and otherwise the command's.
bool recording_run(struct recording *recording, struct pid_list pids, uint64_t duration_ms,
                   int *status, struct error *error);

// Whether the recording ended by the command's own exit, without a wait for its descendants.
bool recording_may_miss_descendants(const struct recording *recording);

// Between these two, the caller frees what else it has put on the loop.
void recording_destroy_sources(struct recording *recording);
void recording_deinit(struct recording *recording);
