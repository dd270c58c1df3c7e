// A comparison of runs, and a gate's verdict.
#include <inttypes.h>
#include <math.h>

#include "src/report/text/text.h"

enum { NOISE_ROWS = 3 };

struct weight_text text_of_change(const struct call_tree *tree, double change) {
  struct weight_text result;
  snprintf(result.text, sizeof result.text, "%c%.30s", change < 0 ? '-' : '+',
           format_weight(tree, (uint64_t)round(fabs(change))).text);
  return result;
}

static void append_change(const struct comparison *comparison, const struct run_estimate *estimate,
                          struct buffer *out) {
  double old = estimate->of[SIDE_OLD], change = run_estimate_change(estimate);
  if (old > 0) {
    buffer_append_format(out, " by %+.1f%% ± %.1f%%", 100 * change / old,
                         100 * run_estimate_margin(estimate, SURE_AT_95) / old);
  } else {
    buffer_append_format(out, " from nothing to %s",
                         format_weight(&comparison->tree, (uint64_t)change).text);
  }
}

const char *text_of_verdict(const struct comparison *comparison, struct buffer *out) {
  const struct gate *gate = &comparison->gate;
  if (!comparison->has_gate && !comparison_has_spread(comparison))
    return text_of_basis(&comparison->basis, out);
  const char *result = !comparison->has_gate          ? ""
                       : gate->verdict == GATE_FAILED ? "Failed: "
                       : gate->verdict                ? "Unclear: "
                                                      : "Passed: ";
  buffer_format(out, "%s%s changed", result,
                comparison->gate_function
                    ?: *result ? "the total"
                               : "The total");
  append_change(comparison, comparison->has_gate ? &gate->estimate : &comparison->whole, out);
  if (!comparison->has_gate) {
    bool is_noise = fabs(run_estimate_change(&comparison->whole)) <=
                    run_estimate_margin(&comparison->whole, SURE_AT_95);
    return buffer_append_format(out, is_noise ? ", which is within the noise." : ".");
  }
  buffer_append_format(out, ", and the limit is %g%%.", 100 * gate->limit);
  if (gate->verdict != GATE_UNCLEAR) return buffer_append_format(out, "%s", "");
  return buffer_append_format(
      out, " The runs are too %s to tell; give %" PRIu64 " runs a side.",
      MIN(comparison->runs[SIDE_NEW], comparison->runs[SIDE_OLD]) < USUAL_RUNS ? "few" : "noisy",
      gate->needed_runs);
}

const char *text_of_runs(const struct report *report, enum side side, struct buffer *out) {
  const struct comparison *comparison = &report->comparison;
  AUTO_BUFFER struct buffer traces = {0};
  buffer_format(out, "%s %s%s",
                format_weight(&comparison->tree, (uint64_t)round(comparison->whole.of[side])).text,
                report->views->counts_samples ? "" : "of ", comparison->tree.unit);
  if (comparison->runs[side] > 1)
    buffer_append_format(out, " in a typical one of %zu runs", comparison->runs[side]);
  return buffer_append_format(out, ", in %s",
                              trace_paths_describe(&report->options.traces[side], true, &traces));
}

const char *text_of_scaling(const struct report *report, struct buffer *out) {
  const struct profile *profiles = report->profiles;
  enum side side = report->factors[SIDE_OLD] > 1;
  if (report->options.is_by_rate)
    return buffer_format(out,
                         "By rate: old covers %s and new %s, and amounts are for the longer time.",
                         format_time(profiles[SIDE_OLD].covered_ns).text,
                         format_time(profiles[SIDE_NEW].covered_ns).text);
  if (!(report->factors[side] > 1)) return "";
  return buffer_format(out, "%s is multiplied by %.3g, as if it had %u runs too.",
                       side ? "Old" : "New", report->factors[side], profiles[!side].run_count);
}

size_t text_count_compared(const struct report *report) {
  const struct comparison *comparison = &report->comparison;
  size_t changed = 0, count = comparison->functions.count;
  VECTOR_EACH (row, &comparison->functions) changed += row->has_changed;
  return MIN(count, MIN(report->options.style.max_rows, changed + NOISE_ROWS) ?: count);
}

static void print_row(const struct text_report *text, const struct comparison *comparison,
                      const struct compared_function *row) {
  const struct call_tree *tree = &text->tree;
  FILE *out = text->style.out;
  text_set_color(&text->style, !row->has_changed ? "2" : row->growth > 0 ? "31" : "32");
  fprintf(out, "%10s", text_of_change(tree, row->growth).text);
  text_set_color(&text->style, "0");
  fprintf(
      out, " %10s",
      comparison_has_spread(comparison)
          ? format_weight(tree, (uint64_t)ceil(run_estimate_margin(&row->self, SURE_AT_95))).text
          : "");
  for (int side = SIDE_OLD; side >= SIDE_NEW; side--)
    fprintf(out, " %10s", format_weight(tree, (uint64_t)round(row->self.of[side])).text);
  fputs("  ", out);
  text_print_function(text, row->function);
  fprintf(out, "%s%s\n", row->has_changed ? "" : "  ",
          text_verdict_marks[row->has_changed ? DIFF_CHANGED : DIFF_NOISE]);
}

bool text_print_runs(const struct report *report) {
  const struct comparison *comparison = &report->comparison;
  FILE *out = report->options.style.out;
  AUTO_BUFFER struct buffer scratch = {0};
  struct text_report text = {.tree = comparison->tree};  // It stays the comparison's.
  bool is_named = text_report_name_functions(&text, report->options.style);
  for (int side = SIDE_OLD; is_named && side >= SIDE_NEW; side--) {
    text_print(out, side ? "Old: " : "New: ", text_of_runs(report, side, &scratch), "\n");
    if (*text_of_origin(&report->profiles[side], &scratch))
      text_print(out, "     ", (char *)scratch.data, "\n");
  }
  if (is_named) {
    if (report->options.is_by_rate) fprintf(out, "%s\n", text_of_scaling(report, &scratch));
    text_print(out, "", text_of_verdict(comparison, &scratch), "\n\n");
    text_print_heading(&text.style, "%10s %10s %10s %10s  %s", "Change", "Margin", "Old", "New",
                       "Function, by itself");
  }
  for (size_t i = 0; is_named && i < text_count_compared(report); i++)
    print_row(&text, comparison, &comparison->functions.items[i]);
  tree_names_deinit(&text.names);
  return is_named;
}
