// Messages for whoever opens the trace: instant events, on a track named after the data source.
#pragma once

#include "src/profiling/common/interned_output.h"

struct trace_figure {
  const char *name;
  uint64_t value;
};

enum { MAX_TRACE_FIGURES = 12, MAX_NOTES_SAID_ONCE = 16 };

// The caller sets the first three fields, and zeroes the rest.
struct trace_notes {
  struct interned_output *output;
  const char *track_name;
  uint64_t track_uuid;
  uint64_t said[MAX_NOTES_SAID_ONCE];  // Hashes of lines.
  size_t said_count;
  bool skips_log;
};

// Writes a line to the log and to the trace.
PRINTF_LIKE(2) void trace_notes_say(struct trace_notes *notes, const char *format, ...);

// The same, unless it has been said through this function, or too many others have.
void trace_notes_say_once(struct trace_notes *notes, const char *line);

void trace_notes_figures(struct trace_notes *notes, const char *title,
                         const struct trace_figure *figures, size_t count);

void trace_notes_describe_track(struct interned_output *output, uint64_t uuid, const char *name);
