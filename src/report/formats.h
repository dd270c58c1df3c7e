// The table of the formats that a report can take. A format is a writer in a file of its own, and a
// row in formats.c.
#pragma once

#include "src/report/report.h"

struct report_format {
  const char *name;
  report_writer *write;
  const char *summary;  // For the help. Null if a command of its own chooses it, and -f cannot.
  const char *extensions[3];  // Those of -o that choose it, and then a null.

  enum report_weight weight;  // The defaults of --weight and --frames.
  enum view_frames frames;
  bool is_for_people;  // As in a view. A heap profile then hides what a runtime keeps for itself.
  bool needs_threads;
  bool needs_timeline;  // A diff has none.
  bool needs_samples;
  bool needs_file;  // Whether a terminal is refused.
  bool has_tables;  // Whether it takes --tree, --function, --by and their like.
  bool has_rows;    // Whether it takes --by and the rows of --sort, if not the others.
  bool lacks_groups;
  bool needs_comparison;     // For a diff.
  bool has_source;           // Whether it takes --source.
  const char *diff_refusal;  // Why it cannot compare two profiles, and the remedy. Null if it can.
};

// The first is the default, and the last has no name.
extern const struct report_format report_formats[];

// The default if no format fits.
const struct report_format *report_format_named(const char *name);
// The default for a name with no extension, and null for an extension that no format has.
const struct report_format *report_format_of_path(const char *path);

// Makes the options read and show what the format needs.
void report_format_prepare(const struct report_format *format, struct report_options *options);
