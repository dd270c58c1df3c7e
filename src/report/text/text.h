// Reports for people. Those functions that return false ran out of memory.
#pragma once

#include <stdio.h>

#include "src/report/analysis/diff_verdict.h"
#include "src/report/analysis/tree_names.h"

enum { USUAL_NAME_BYTES = 96 };

struct text_style {
  FILE *out;
  bool has_color;
  size_t max_rows;        // Zero for all, also those of the trunk and with no weight.
  double min_percent;     // Of a call tree's rows. With zero, the trunk is shown too.
  uint32_t max_depth;     // Of a call tree. Zero for no limit.
  size_t max_name_bytes;  // Zero for whole names.
};

// A finished tree, and how to show it.
struct text_report {
  const struct call_tree *tree;
  struct text_style style;
  tree_names names;
  bool has_subject;  // Whether the roots of an inverted tree are functions that the user named.
};

bool text_report_init(struct text_report *report, const struct call_tree *tree,
                      struct text_style style);
void text_report_deinit(struct text_report *report);

// format_text.c. With `is_wanted`, which is by id, only those functions are listed.
bool format_hottest(const struct text_report *report, bool by_total, const bool *is_wanted);
void format_rows(const struct text_report *report, const char *title);  // For a view with columns.
void format_tree(const struct text_report *report, bool is_inverted);
bool format_calls(const struct text_report *report, uint32_t function);
// For a wall-clock profile, ": 1.00 s running and 3.00 s waiting". Otherwise nothing.
void format_states(const struct call_tree *tree, enum side side, FILE *out);

// format_diff.c, for a tree of two profiles.
bool format_changes(const struct text_report *report, const struct diff_basis *basis,
                    bool by_total);

// format_causes.c: the places in the user's code that the view's event comes from, or nothing if
// they would say no more than the hottest functions. An empty line follows them.
bool format_causes(const struct text_report *report, const struct profile *profile,
                   const struct view *view);

// format_timeline.c. The tree must have kept its leaves, and the profile a timeline with so many
// intervals.
uint32_t format_timeline_intervals(const struct text_style *style);
bool format_timeline(const struct text_report *report, const struct profile *profile,
                     const struct view *view, uint64_t from_ns);

// What those share, in text.c:
struct weight_text {
  char text[32];
};
struct weight_text text_of_weight(bool is_time, bool is_bytes,
                                  uint64_t weight);  // Such as "1.25 s".

static inline struct weight_text format_weight(const struct call_tree *tree, uint64_t weight) {
  return text_of_weight(tree->is_time, tree->is_bytes, weight);
}

static inline double percent_of(uint64_t part, uint64_t whole) {
  return whole ? 100.0 * (double)part / (double)whole : 0;
}

#define LEAST_PERCENT 0.05  // Less would read 0.0%.

void text_set_color(const struct text_style *style, const char *code);
PRINTF_LIKE(2) void text_print_heading(const struct text_style *style, const char *format, ...);
// With its module, and no newline.
void text_print_function(const struct text_report *report, uint32_t function);

// Calls `print` for each group's node under a heading, or else once for the root.
typedef bool group_printer(const struct text_report *report, uint32_t root, const void *context);
bool text_print_groups(const struct text_report *report, group_printer *print, const void *context);

// Marks by id the functions that only lead to all the others, or start threads, or whose totals the
// folding of a runtime has cut. The caller frees
// it.
bool *text_find_trunk(const struct text_report *report, uint32_t root);
