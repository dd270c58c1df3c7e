#include "src/report/text/text.h"

#include <inttypes.h>

#include "src/base/text.h"

bool text_report_init(struct text_report *report, const struct call_tree *tree,
                      struct text_style style) {
  *report = (struct text_report){tree, .style = style};
  return tree_names_init(&report->names, tree, style.max_name_bytes);
}

void text_report_deinit(struct text_report *report) { tree_names_deinit(&report->names); }

struct weight_text text_of_weight(bool is_time, bool is_bytes, uint64_t weight) {
  struct weight_text result;
  if (is_bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t power = 0;
    while (power + 1 < COUNT_OF(units) && weight >> 10 * power >= 1000) power++;
    double amount = (double)weight / (double)(UINT64_C(1) << 10 * power);
    snprintf(result.text, sizeof result.text, "%.*f %s", power ? 1 : 0, amount, units[power]);
  } else if (!is_time) {
    snprintf(result.text, sizeof result.text, "%" PRIu64, weight);
  } else if (weight >= 1000000000) {
    snprintf(result.text, sizeof result.text, "%.2f s", (double)weight / 1e9);
  } else {
    snprintf(result.text, sizeof result.text, "%.*f ms", weight >= 100000000 ? 0 : 1,
             (double)weight / 1e6);
  }
  return result;
}

void text_set_color(const struct text_style *style, const char *code) {
  if (style->has_color) fprintf(style->out, "\033[%sm", code);
}

void text_print_heading(const struct text_style *style, const char *format, ...) {
  text_set_color(style, "1");
  CALL_WITH_FORMAT(vfprintf, style->out);
  text_set_color(style, "0");
  fputc('\n', style->out);
}

void text_print_function(const struct text_report *report, uint32_t id) {
  const struct call_function *function = &report->tree->functions.items[id];
  AUTO_FREE char *module = text_for_terminal(call_tree_name(report->tree, function->module));
  fputs(report->names.items[id], report->style.out);
  if (!module || !*module || function->is_unnamed || !strcmp(module, "[tperf]")) return;
  text_set_color(&report->style, "2");
  fprintf(report->style.out, "  (%s)", module);
  text_set_color(&report->style, "0");
}

bool text_print_groups(const struct text_report *report, group_printer *print,
                       const void *context) {
  const struct call_tree *tree = report->tree;
  const struct call_node *nodes = tree->nodes.items;
  if (!tree->group_depth) return print(report, 0, context);
  size_t shown = 0, left_out = 0;
  for (uint32_t depth = 0, id = 0;
       (id = call_tree_next(tree, id, depth < tree->group_depth, &depth));) {
    if (depth < tree->group_depth) continue;
    double percent = MAX(percent_of(nodes[id].total.of[SIDE_NEW], nodes->total.of[SIDE_NEW]),
                         percent_of(nodes[id].total.of[SIDE_OLD], nodes->total.of[SIDE_OLD]));
    if (percent < report->style.min_percent) {
      left_out++;
      continue;
    }
    if (shown++) fputc('\n', report->style.out);
    text_print_heading(&report->style, "%s%s%s: %.1f%%, %s",
                       depth > 1 ? report->names.items[nodes[nodes[id].parent].function] : "",
                       depth > 1 ? " > " : "", report->names.items[nodes[id].function], percent,
                       format_weight(tree, nodes[id].total.of[SIDE_NEW]).text);
    if (!print(report, id, context)) return false;
  }
  if (left_out)
    fprintf(report->style.out, "\n%zu lighter groups are left out; --min-percent 0 shows them.\n",
            left_out);
  return true;
}

// The function at which the trunk branches is worth its row.
bool *text_find_trunk(const struct text_report *report, uint32_t root) {
  const struct call_tree *tree = report->tree;
  bool *is_trunk = calloc(tree->names.ids.highest + (size_t)1, sizeof *is_trunk);
  if (!is_trunk || !report->style.max_rows) return is_trunk;
  for (uint32_t id = 1; id <= tree->names.ids.highest; id++)
    is_trunk[id] =
        tree->functions.items[id].is_start_up || tree->functions.items[id].is_partly_folded;
  for (uint32_t id = call_tree_trunk_end(tree, root); id != root;) {
    id = tree->nodes.items[id].parent;
    is_trunk[tree->nodes.items[id].function] = true;
  }
  return is_trunk;
}
