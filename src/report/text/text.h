// The tables and trees that are printed for people. A function that returns false ran out of
// memory.
#pragma once

#include "src/report/analysis/places.h"
#include "src/report/analysis/ranking.h"
#include "src/report/analysis/tree_names.h"
#include "src/report/report.h"

struct weight_text {
  char text[32];  // Such as "1.25 s".
};

// A call tree, and how to show it. All zeros is an empty one.
struct text_report {
  struct text_style style;
  struct call_tree tree;
  tree_names names;
};

// The first builds the tree of one view. The second is for a caller that has finished the tree
// itself.
bool text_report_init(struct text_report *report, const struct profile *profile,
                      const struct view *view, struct text_style style);
bool text_report_name_functions(struct text_report *report, struct text_style style);
void text_report_deinit(struct text_report *report);
#define AUTO_TEXT_REPORT __attribute__((cleanup(text_report_deinit)))

// functions.c. `is_wanted` is by id. If it is not null, only those functions are listed.
bool text_print_hottest(const struct text_report *report, bool by_total, const bool *is_wanted);
// For a view with columns.
void text_print_rows(const struct text_report *report, const struct view *view);
void text_print_tree(const struct text_report *report);
// Inverts the tree. `is_subject` is as for call_tree_invert.
bool text_print_callers(struct text_report *report, const bool *is_subject);
bool text_print_calls(const struct text_report *report, uint32_t function);
// Lists the functions that a word matches. For a glob that is the report, and for a name a failure.
bool text_print_candidates(struct text_report *report, const char *wanted, const bool *is_found,
                           struct error *error);

// changes.c, for a tree of two profiles.
bool text_print_changes(const struct text_report *report, const struct diff_basis *basis,
                        bool by_total);
extern const char *const text_verdict_marks[];  // By verdict: nothing, or such as "~ noise".
// Says in `out` how the totals differ, and what the functions are judged against.
const char *text_of_basis(const struct diff_basis *basis, struct buffer *out);

// runs.c, for a report that has a comparison. Each text is in `out`.
bool text_print_runs(const struct report *report);
const char *text_of_verdict(const struct comparison *comparison, struct buffer *out);
const char *text_of_runs(const struct report *report, enum side side, struct buffer *out);
// How a side has been multiplied, or nothing. The report need not have a comparison.
const char *text_of_scaling(const struct report *report, struct buffer *out);
size_t text_count_compared(const struct report *report);  // How many functions are worth a row.
struct weight_text text_of_change(const struct call_tree *tree, double change);  // With its sign.

// origin.c. Each is in `out`, and may be empty.
const char *text_of_labels(const struct profile *profile,
                           struct buffer *out);  // " on HOST with KEY=VALUE"
const char *text_of_origin(const struct profile *profile,
                           struct buffer *out);  // "Recorded DATE on ..."

// causes.c: the places in the user's code that the view's event comes from, or nothing if they
// would say no more than the hottest functions. An empty line follows them.
bool text_print_causes(const struct text_report *report, const struct profile *profile,
                       const struct view *view);

// waits.c: the split by reason, and the places that wait most.
void text_print_waits(const struct text_report *report, struct places *places);

// slowest.c: the longest stretches and waits, or a line on each kind that has some far out.
bool text_print_slowest(const struct text_report *report, const struct profile *profile,
                        const struct view *view);
void text_mention_slowest(const struct text_report *report, struct places *places);

// timeline.c. `is_wanted` is by id. If it is not null, only stacks with such a function count.
bool text_print_timeline(const struct text_report *report, const struct profile *profile,
                         const struct view *view, const bool *is_wanted);
// One, two or five times a power of ten, which is a multiple of the timeline's own interval.
uint64_t text_choose_row_length(uint64_t interval_ns, uint64_t duration_ns, size_t max_rows);
// The values of --from and --to for a row. Rows of a minute or more have clock times.
void text_print_times(FILE *out, const struct profile *profile, uint64_t length_ns, size_t row);

// growth.c: the timeline of a heap. `function` may be null.
bool text_print_growth(const struct text_report *report, const struct profile *profile,
                       const struct view *view, const char *function);

// text.c has what those share.
struct weight_text text_of_weight(bool is_time, bool is_bytes, uint64_t weight);

static inline struct weight_text format_weight(const struct call_tree *tree, uint64_t weight) {
  return text_of_weight(tree->is_time, tree->is_bytes, weight);
}

// For single waits, which may take only microseconds.
struct weight_text format_time(uint64_t time_ns);

void text_set_color(const struct text_style *style, const char *code);
PRINTF_LIKE(2) void text_print_heading(const struct text_style *style, const char *format, ...);
// Each side's share and amount, the old first. Two spaces follow each.
void text_print_weights(const struct text_report *report, struct weights weights);
// With its module, and no newline.
void text_print_function(const struct text_report *report, uint32_t function);
// One of the places' texts as a function's name, and a frame with its file and line.
void text_print_name(const struct text_report *report, const struct places *places,
                     const char *before, uint32_t id);
void text_print_frame(const struct text_report *report, const struct places *places,
                      const char *before, struct place_frame frame);
// For a wall-clock profile, ": 1.00 s running and 3.00 s waiting". Otherwise nothing.
void text_print_states(const struct call_tree *tree, enum side side, FILE *out);

// Prints the heading of each group in turn, and sets `root` to its node. A tree with no groups has
// one, at its root and with no heading.
struct text_group {
  uint32_t root, depth;
  size_t shown, left_out;
};
bool text_next_group(const struct text_report *report, struct text_group *group);
#define TEXT_EACH_GROUP(group, report) \
  for (struct text_group group = {0}; text_next_group(report, &(group));)
