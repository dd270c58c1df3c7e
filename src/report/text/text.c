#include "src/report/text/text.h"

#include <inttypes.h>

#include "src/base/text.h"
#include "src/profiling/frames/short_name.h"
#include "src/profiling/waits/time_counters.h"

bool text_report_init(struct text_report *report, const struct profile *profile,
                      const struct view *view, struct text_style style) {
  return call_tree_add(&report->tree, profile, view, SIDE_NEW) && call_tree_finish(&report->tree) &&
         text_report_name_functions(report, style);
}

bool text_report_name_functions(struct text_report *report, struct text_style style) {
  report->style = style;
  return tree_names_init(&report->names, &report->tree, style.max_name_bytes,
                         style.max_rows ? LEAST_PERCENT : 0);
}

void text_report_deinit(struct text_report *report) {
  tree_names_deinit(&report->names);
  call_tree_deinit(&report->tree);
}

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
  } else if (weight >= 999500000) {
    snprintf(result.text, sizeof result.text, "%.2f s", (double)weight / 1e9);
  } else {
    snprintf(result.text, sizeof result.text, "%.*f ms", weight >= 100000000 ? 0 : 1,
             (double)weight / 1e6);
  }
  return result;
}

struct weight_text format_time(uint64_t time_ns) {
  struct weight_text result = text_of_weight(true, false, time_ns);
  if (time_ns < 999500) snprintf(result.text, sizeof result.text, "%.0f us", (double)time_ns / 1e3);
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

void text_print_weights(const struct text_report *report, struct weights weights) {
  for (int side = report->tree.has_old ? SIDE_OLD : SIDE_NEW; side >= SIDE_NEW; side--)
    fprintf(report->style.out, "%5.1f%% %9s  ", call_tree_percent(&report->tree, weights, side),
            format_weight(&report->tree, weights.of[side]).text);
}

void text_print_function(const struct text_report *report, uint32_t id) {
  const struct call_function *function = &report->tree.functions.items[id];
  const char *module = call_tree_name(&report->tree, function->module);
  fputs(report->names.items[id], report->style.out);
  if (!*module || function->is_unnamed || !strcmp(module, "[tperf]")) return;
  text_set_color(&report->style, "2");
  text_print(report->style.out, "  (", module, ")");
  text_set_color(&report->style, "0");
}

void text_print_name(const struct text_report *report, const struct places *places,
                     const char *before, uint32_t id) {
  enum { MAX_NAME_BYTES = 56 };
  AUTO_BUFFER struct buffer text = {0};
  fprintf(report->style.out, "%s%s", before,
          short_name_for_terminal(places_text(places, id), NAME_SHORT,
                                  report->style.max_name_bytes ? MAX_NAME_BYTES : 0, &text));
}

void text_print_frame(const struct text_report *report, const struct places *places,
                      const char *before, struct place_frame frame) {
  text_print_name(report, places, before, frame.function);
  if (!frame.file) return;
  const char *path = places_text(places, frame.file);
  text_print(report->style.out, "  ",
             report->style.max_name_bytes ? text_last_path_part(path) : path, "");
  if (frame.line) fprintf(report->style.out, ":%u", frame.line);
}

void text_print_states(const struct call_tree *tree, enum side side, FILE *out) {
  uint64_t waiting = tree->waiting.of[side],
           running = tree->nodes.items[0].total.of[side] - waiting - tree->of_tasks.of[side];
  if (!strcmp(tree->unit, WALL_EVENT_NAME))
    fprintf(out, ": %s running and %s waiting", format_weight(tree, running).text,
            format_weight(tree, waiting).text);
  if (tree->of_tasks.of[side])
    fprintf(out, ", and %s of tasks", format_weight(tree, tree->of_tasks.of[side]).text);
}

bool text_next_group(const struct text_report *report, struct text_group *group) {
  const struct call_tree *tree = &report->tree;
  if (!tree->group_depth) return !group->shown++;
  while ((group->root =
              call_tree_next(tree, group->root, group->depth < tree->group_depth, &group->depth))) {
    if (group->depth < tree->group_depth) continue;
    const struct call_node *node = &tree->nodes.items[group->root];
    double percent = call_tree_larger_percent(tree, node->total);
    if (percent < report->style.min_percent) {
      group->left_out++;
      continue;
    }
    if (group->shown++) fputc('\n', report->style.out);
    text_print_heading(
        &report->style, "%s%s%s: %.1f%%, %s",
        node->parent ? report->names.items[tree->nodes.items[node->parent].function] : "",
        node->parent ? " > " : "", report->names.items[node->function], percent,
        format_weight(tree, node->total.of[SIDE_NEW]).text);
    return true;
  }
  if (group->left_out)
    fprintf(report->style.out, "\n%zu lighter groups are left out; --min-percent 0 shows them.\n",
            group->left_out);
  return false;
}
