// What `tperf record` and `tperf heap` share: a command, and data sources that write into a file
// until it ends. Each mistake sets the error and returns false.
#pragma once

#include "src/cli/output_file.h"
#include "src/cli/run_control.h"
#include "src/profiling/common/instance.h"
#include "src/report/packet_reader.h"
#include "src/tracing/file_writer.h"

enum { MAX_HOSTED_SOURCES = 64 };

struct hosted {
  struct data_source_host host;
  struct file_writer writer;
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

  uv_loop_t loop;
  bool has_loop;
  struct child child;
  struct run_control control;
  struct output_file output;
  struct trace_file file;
  struct profile profile;  // Of what was written, unless it is quiet.
  struct packet_reader reader;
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
