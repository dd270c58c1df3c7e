// The forms that a report takes, each in a file of its own. Text is in text.h. Names come from the
// profiled program, so each form escapes what would mean something in it. Those that return false
// ran out of memory.
#pragma once

#include <stdio.h>

#include "src/report/analysis/call_tree.h"
#include "src/report/read/packet_reader.h"

// A line for each stack: its functions from the outermost, then its weight, or the old and the new.
bool format_folded(const struct call_tree *tree, FILE *out);

// What a page shows. The old profile is null unless two are compared. The views give all else but
// their lines.
struct page {
  const struct profile *profiles[SIDE_COUNT];
  const struct view *views[SIDE_COUNT];
  const char *titles[SIDE_COUNT];
  const char *filters;  // In the user's words.
  uint64_t from_ns;
  const char *source_folders;  // Null unless source text is to be embedded.
};

bool format_html(const struct page *page, FILE *out);

// Gzipped, as pprof expects.
bool format_pprof(const struct profile *profile, const struct view *view, FILE *out);

// Each sample with its stack, in the layout of `perf script`. It sorts them by time.
bool format_script(const struct profile *profile, const struct view *view, timed_samples *samples,
                   FILE *out);
