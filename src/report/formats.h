// The forms that a report takes, each in a file of its own. Names come from the profiled program,
// so each form escapes what would mean something in it. Those that return false ran out of memory.
#pragma once

#include <stdio.h>

#include "src/report/call_tree.h"

struct text_style {
  FILE *out;
  bool has_color;
  size_t max_rows;            // Zero for all.
  double min_percent;         // Of a call tree's rows.
  const char *only_function;  // Null for all, in a list of the hottest.
  int max_name_columns;       // Zero for no limit.
  bool hides_trunk;    // Whether a full list leaves out those that only lead to nearly everything.
  bool hides_callers;  // Whether the list leaves out functions with no weight of their own.
};

// With two profiles, these rank and show what changed.
bool format_hottest(const struct call_tree *tree, const struct text_style *style, bool by_total);
void format_tree(const struct call_tree *tree, const struct text_style *style);
bool format_calls(const struct call_tree *tree, const struct text_style *style, uint32_t function);

// Whether a frame's name is the wanted one, but for parameters or a source line after it.
bool format_is_name_of(const char *name, const char *wanted);

// A weight with its unit, such as "1.25 s".
struct weight_text {
  char text[32];
};
struct weight_text format_weight(const struct call_tree *tree, uint64_t weight);

// For a wall-clock profile, ": 1.00 s running and 3.00 s waiting". Otherwise nothing.
void format_states(const struct call_tree *tree, enum side side, FILE *out);

// A line for each stack: its functions from the outermost, then its weight, or the old and the new.
bool format_folded(const struct call_tree *tree, FILE *out);

bool format_html(const struct call_tree *tree, const char *title, FILE *out);

// Gzipped, as pprof expects.
bool format_pprof(const struct profile *profile, const struct view *view, FILE *out);
