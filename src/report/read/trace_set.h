// The traces that one side of a report adds up: in which order they are read, and which of them are
// files of one recording and so share a clock.
#pragma once

#include "src/base/buffer.h"
#include "src/base/error.h"
#include "src/base/vector.h"
#include "src/report/read/packet_reader.h"

typedef VECTOR(char *) trace_paths;

// Adds the traces up in the reader's profile. Fails unless they all have the same events.
bool trace_set_read(const trace_paths *paths, struct packet_reader *reader, struct error *error);

// Whether two names differ only in their last number.
bool trace_paths_are_of_series(const char *left, const char *right);

// Names the files for a headline, and a long series by its ends. The result is in `out`.
const char *trace_paths_describe(const trace_paths *paths, bool has_folders, struct buffer *out);

// Fails if writing to `output` would replace one of the traces.
bool trace_paths_check_output(const trace_paths *paths, const char *output, struct error *error);
