// What every format is given: the user's choices, and the traces of each side added up to a
// profile.
#pragma once

#include <stdio.h>

#include "src/report/analysis/comparison.h"
#include "src/report/analysis/suppressions.h"
#include "src/report/trace_set.h"

#define WAKERS_ADVICE \
  "Only the capture by BPF sees who ends a wait, which takes sudo, or CAP_BPF and CAP_PERFMON."

enum report_weight { WEIGHT_SAMPLES, WEIGHT_EVENT, WEIGHT_SAMPLES_BUT_FOR_WAITS };
enum report_order { ORDER_DEFAULT, ORDER_BY_SELF, ORDER_BY_TOTAL };

struct text_style {
  FILE *out;
  bool has_color;
  size_t max_rows;        // Zero for all, also those of the trunk and with no weight.
  double min_percent;     // Of a call tree's rows. With zero, the trunk is shown too.
  uint32_t max_depth;     // Of a call tree. Zero for no limit.
  size_t max_name_bytes;  // Zero for whole names.
};

struct report_options {
  trace_paths traces[SIDE_COUNT];  // The old side has none unless two are compared.
  struct read_options reading;
  struct clock_range clock_range;
  // Two periods are compared by rate, and the old side has a range of its own.
  bool is_by_rate;
  struct clock_range old_clock_range;
  uint64_t old_from_ns, old_to_ns;
  bool has_runs;  // Whether the traces of a side are runs of the same work, and not parts of one.
  bool has_gate;
  double gate_limit;  // A part of the old amount.
  bool needs_comparison;
  struct view view;  // But for the event and the weight, which depend on the traces.
  enum report_weight weight;
  bool has_weight, has_frames;  // Whether the user chose these. Otherwise the format does.
  struct suppressions suppressions;
  bool wants_wakers;
  const char *function;  // The function that the report is about, or null.
  struct text_style style;
  bool has_limit;             // Whether the user chose the style's `max_rows`.
  char source_folders[4096];  // Each ends with a colon.

  // For text:
  bool shows_tree;
  bool shows_callers;
  bool shows_timeline;
  bool shows_slowest;
  enum report_order order;

  // For the page:
  bool embeds_source;
  char filters[512];  // As they were typed.

  // For an annotation:
  bool shows_all_code;  // Also the long stretches that have no samples.
  char symbol_folders[2048];
};

// The caller sets the options, and zeroes the rest.
struct report {
  struct report_options options;
  struct profile profiles[SIDE_COUNT];
  struct view views[SIDE_COUNT];
  struct arena names;  // Of the traces in folders.
  // By which a side's profile has been multiplied, if it has fewer runs or less time. Otherwise
  // zero.
  double factors[SIDE_COUNT];
  struct comparison comparison;  // If the options need it.
};

// Adds the traces up, chooses the event, and warns of what the traces lack.
bool report_read(struct report *report, struct error *error);
void report_deinit(struct report *report);

static inline bool report_is_diff(const struct report *report) {
  return report->options.traces[SIDE_OLD].count;
}

// Adds each side to an empty tree, and finishes it. False when out of memory.
bool report_build_tree(const struct report *report, struct call_tree *tree);

// Each writes a report to `options.style.out`, and may change the report as it does. Names come
// from the profiled program, so a writer escapes what would mean something in its format.
typedef bool report_writer(struct report *report, struct error *error);
report_writer write_text, write_folded, write_pprof, write_html, write_script, write_annotation,
    write_json, write_markdown;
