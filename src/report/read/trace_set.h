// The traces that one side of a report adds up: in which order they are read, and which of them are
// files of one recording and so share a clock.
#pragma once

#include "src/base/buffer.h"
#include "src/base/error.h"
#include "src/base/vector.h"
#include "src/report/read/packet_reader.h"

typedef VECTOR(char *) trace_paths;

struct trace_set_file {
  const char *path;
  int copy;  // A descriptor of the contents of a pipe, which can be read only once. Otherwise -1.
  uint64_t start_ns;  // On a clock that all the files share. Zero if unknown.
};

// All zeros before it is opened.
struct trace_set {
  VECTOR(struct trace_set_file) files;  // The earliest first.
  uint64_t recording_start_ns;          // Of the recording that is being read.
  uint64_t recording_end_ns;            // So far.
};

bool trace_set_open(struct trace_set *set, const trace_paths *paths, struct error *error);
void trace_set_deinit(struct trace_set *set);

// Gives a file to the reader. The files must be taken in their order.
bool trace_set_read(struct trace_set *set, size_t index, struct packet_reader *reader,
                    struct error *error);

// Whether two names differ only in their last number.
bool trace_paths_are_of_series(const char *left, const char *right);

// Names the files for a headline, and a long series by its ends. The result is in `out`.
const char *trace_paths_describe(const trace_paths *paths, bool has_folders, struct buffer *out);

// Fails if writing to `output` would replace one of the traces.
bool trace_paths_check_output(const trace_paths *paths, const char *output, struct error *error);
