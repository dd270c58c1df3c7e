// The format `json`, whose shape docs/reference/json.md gives.
#include <inttypes.h>
#include <math.h>

#include "src/report/analysis/ranking.h"
#include "src/report/model/label_sets.h"
#include "src/report/report.h"

enum { JSON_VERSION = 1 };

static void print_number(FILE *out, const char *key, double number, int decimals) {
  fprintf(out, isfinite(number) ? ", \"%s\": %.*f" : ", \"%s\": null", key, decimals, number);
}

static void print_text(FILE *out, const char *before, const char *text) {
  if (*text) text_print_json(out, before, text);
  if (!*text) fprintf(out, "%snull", before);
}

static bool print_labels(FILE *out, const struct profile *profile) {
  AUTO_VECTOR label_list labels = {0};
  if (!label_sets_list(profile, &labels)) return false;
  fputs(", \"labels\": {", out);
  VECTOR_EACH (label, &labels) {
    bool is_first = label == labels.items, is_new_key = is_first || label[-1].key != label->key;
    if (is_new_key) text_print_json(out, is_first ? "" : "], ", profile_text(profile, label->key));
    text_print_json(out, is_new_key ? ": [" : ", ", profile_text(profile, label->value));
  }
  fputs(labels.count ? "]}" : "}", out);
  return true;
}

// Leaves the object open.
static bool print_profile(FILE *out, const char *key, const struct report *report, enum side side) {
  const struct profile *profile = &report->profiles[side];
  fprintf(out, ",\n  \"%s\": {\"traces\": [", key);
  VECTOR_EACH (path, &report->options.traces[side])
    text_print_json(out, path == report->options.traces[side].items ? "" : ", ", *path);
  char start[32] = "";
  time_t seconds = (time_t)(profile->started_at_ns / 1000000000);
  struct tm fields;
  if (seconds && gmtime_r(&seconds, &fields)) strftime(start, sizeof start, "%FT%TZ", &fields);
  print_text(out, "], \"started_at\": ", start);
  fprintf(out, ", \"recorded_ns\": %" PRIu64 ", \"lost_samples\": %" PRIu64, profile->covered_ns,
          profile->lost + profile->skipped);
  return print_labels(out, profile);
}

static void print_head(FILE *out, const char *kind, const struct call_tree *tree) {
  fprintf(out, "{\n  \"version\": %d,\n  \"kind\": \"%s\"", JSON_VERSION, kind);
  text_print_json(out, ",\n  \"event\": ", tree->unit);
  fprintf(out, ",\n  \"unit\": \"%s\"",
          tree->is_time    ? "nanoseconds"
          : tree->is_bytes ? "bytes"
                           : "count");
}

// Leaves the object open.
static void print_function(FILE *out, bool is_first, const struct report *report,
                           const struct call_tree *tree, const tree_names *names, uint32_t id) {
  fputs(is_first ? "\n    " : ",\n    ", out);
  bool is_short = report->options.style.max_name_bytes && !report->views->by_line &&
                  !tree->functions.items[id].is_label;
  text_print_json(out, "{\"function\": ", is_short ? names->items[id] : call_tree_name(tree, id));
  text_print_json(out, ", \"full_name\": ", call_tree_name(tree, id));
  print_text(out, ", \"module\": ", call_tree_name(tree, tree->functions.items[id].module));
}

static void print_group(FILE *out, const struct call_tree *tree, uint32_t root) {
  const struct call_node *node = &tree->nodes.items[root];
  fputs(", \"group\": [", out);
  if (node->parent)
    text_print_json(out, "", call_tree_name(tree, tree->nodes.items[node->parent].function));
  text_print_json(out, node->parent ? ", " : "", call_tree_name(tree, node->function));
  fputc(']', out);
}

static size_t row_limit(const struct report *report) {
  return report->options.has_limit && report->options.style.max_rows
             ? report->options.style.max_rows
             : SIZE_MAX;
}

static bool print_functions(FILE *out, const struct report *report, const struct call_tree *tree,
                            const tree_names *names) {
  bool is_first = true;
  uint32_t root = 0, depth = 0;
  do {
    if (depth < tree->group_depth) continue;
    size_t count;
    AUTO_FREE struct function_sum *sums = call_tree_sum(tree, root, SUM_FUNCTIONS, 0, &count);
    if (!sums) return false;
    ranking_sort(sums, count, report->options.order == ORDER_BY_TOTAL);
    for (size_t i = 0; i < MIN(count, row_limit(report)); i++, is_first = false) {
      print_function(out, is_first, report, tree, names, sums[i].function);
      if (root) print_group(out, tree, root);
      fprintf(out, ", \"self\": %" PRIu64 ", \"total\": %" PRIu64 "}", sums[i].self.of[SIDE_NEW],
              sums[i].total.of[SIDE_NEW]);
    }
  } while (tree->group_depth &&
           (root = call_tree_next(tree, root, depth < tree->group_depth, &depth)));
  return true;
}

static bool print_report(FILE *out, const struct report *report, struct call_tree *tree,
                         tree_names *names) {
  if (!report_build_tree(report, tree) || !tree_names_init(names, tree, USUAL_NAME_BYTES, 0))
    return false;
  print_head(out, "report", tree);
  if (!print_profile(out, "profile", report, SIDE_NEW)) return false;
  fprintf(out, ", \"samples\": %" PRIu64 ", \"total\": %" PRIu64 "},\n  \"functions\": [",
          tree->samples[SIDE_NEW], tree->nodes.items->total.of[SIDE_NEW]);
  bool is_printed = print_functions(out, report, tree, names);
  fputs("\n  ]\n}\n", out);
  return is_printed;
}

static void print_estimate(FILE *out, const struct run_estimate *estimate) {
  print_number(out, "old", estimate->of[SIDE_OLD], 0);
  print_number(out, "new", estimate->of[SIDE_NEW], 0);
}

static void print_gate(FILE *out, const struct comparison *comparison) {
  const struct gate *gate = &comparison->gate;
  double old = gate->estimate.of[SIDE_OLD];
  fputs(",\n  \"gate\": ", out);
  if (!comparison->has_gate) {
    fputs("null", out);
    return;
  }
  fprintf(out, "{\"verdict\": \"%s\"",
          gate->verdict == GATE_FAILED ? "fail"
          : gate->verdict              ? "unclear"
                                       : "pass");
  print_text(out, ", \"function\": ", comparison->gate_function ?: "");
  print_estimate(out, &gate->estimate);
  print_number(out, "limit_percent", 100 * gate->limit, 2);
  print_number(out, "change_percent", 100 * run_estimate_change(&gate->estimate) / old, 2);
  print_number(out, "margin_percent", 100 * run_estimate_margin(&gate->estimate, SURE_AT_95) / old,
               2);
  print_number(out, "runs_needed", gate->needed_runs ? (double)gate->needed_runs : NAN, 0);
  fputc('}', out);
}

static void print_changes(FILE *out, const struct report *report, const tree_names *names,
                          bool has_grown) {
  const struct comparison *comparison = &report->comparison;
  size_t count = comparison->functions.count, shown = 0;
  fprintf(out, ",\n  \"%s\": [", has_grown ? "regressions" : "improvements");
  for (size_t i = 0; i < count && shown < row_limit(report); i++) {
    const struct compared_function *row =
        &comparison->functions.items[has_grown ? i : count - 1 - i];
    if (!row->has_changed || (row->growth > 0) != has_grown) continue;
    print_function(out, !shown++, report, &comparison->tree, names, row->function);
    print_estimate(out, &row->self);
    print_number(out, "growth", row->growth, 0);
    print_number(
        out, "margin",
        comparison_has_spread(comparison) ? run_estimate_margin(&row->self, SURE_AT_95) : NAN, 0);
    print_number(out, "old_total", row->total.of[SIDE_OLD], 0);
    print_number(out, "new_total", row->total.of[SIDE_NEW], 0);
    fputc('}', out);
  }
  fputs(shown ? "\n  ]" : "]", out);
}

static bool print_diff(FILE *out, const struct report *report, tree_names *names) {
  const struct comparison *comparison = &report->comparison;
  if (!tree_names_init(names, &comparison->tree, USUAL_NAME_BYTES, 0)) return false;
  print_head(out, "diff", &comparison->tree);
  for (int side = SIDE_OLD; side >= SIDE_NEW; side--) {
    if (!print_profile(out, side ? "old" : "new", report, side)) return false;
    fprintf(out, ", \"runs\": %zu, \"total\": %.0f}", comparison->runs[side],
            comparison->whole.of[side]);
  }
  print_gate(out, comparison);
  print_changes(out, report, names, true);
  print_changes(out, report, names, false);
  fputs("\n}\n", out);
  return true;
}

bool write_json(struct report *report, struct error *error) {
  FILE *out = report->options.style.out;
  AUTO_CALL_TREE struct call_tree tree = {0};
  tree_names names = {0};
  bool is_printed = report_is_diff(report) ? print_diff(out, report, &names)
                                           : print_report(out, report, &tree, &names);
  tree_names_deinit(&names);
  return is_printed || error_out_of_memory(error);
}
