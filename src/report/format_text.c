#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/formats.h"
#include "src/tracing/event_names.h"

enum { MAX_INDENT = 60 };

struct weight_text format_weight(const struct call_tree *tree, uint64_t weight) {
  struct weight_text result;
  if (tree->is_bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t power = 0;
    while (power + 1 < COUNT_OF(units) && weight >> 10 * power >= 1000) power++;
    double amount = (double)weight / (double)(UINT64_C(1) << 10 * power);
    snprintf(result.text, sizeof result.text, "%.*f %s", power ? 1 : 0, amount, units[power]);
  } else if (!tree->is_time) {
    snprintf(result.text, sizeof result.text, "%" PRIu64, weight);
  } else if (weight >= 1000000000) {
    snprintf(result.text, sizeof result.text, "%.2f s", (double)weight / 1e9);
  } else {
    snprintf(result.text, sizeof result.text, "%.*f ms", weight >= 100000000 ? 0 : 1,
             (double)weight / 1e6);
  }
  return result;
}

void format_states(const struct call_tree *tree, enum side side, FILE *out) {
  uint64_t waiting = tree->waiting.of[side],
           running = tree->nodes.items[0].total.of[side] - waiting;
  if (!strcmp(tree->unit, WALL_EVENT_NAME))
    fprintf(out, ": %s running and %s waiting", format_weight(tree, running).text,
            format_weight(tree, waiting).text);
}

static double percent_of(const struct call_tree *tree, struct weights weights, enum side side) {
  uint64_t all = tree->nodes.items[0].total.of[side];
  return all ? 100.0 * (double)weights.of[side] / (double)all : 0;
}

static uint64_t change_of(struct weights weights) {
  return MAX(weights.of[SIDE_NEW], weights.of[SIDE_OLD]) -
         MIN(weights.of[SIDE_NEW], weights.of[SIDE_OLD]);
}

static void set_color(const struct text_style *style, const char *code) {
  if (style->has_color) fprintf(style->out, "\033[%sm", code);
}

static void print_weights(const struct call_tree *tree, const struct text_style *style,
                          struct weights weights) {
  uint64_t now = weights.of[SIDE_NEW], before = weights.of[SIDE_OLD];
  if (!tree->has_old) {
    fprintf(style->out, "%5.1f%% %9s  ", percent_of(tree, weights, SIDE_NEW),
            format_weight(tree, now).text);
    return;
  }
  char change[40];
  snprintf(change, sizeof change, "%s%s",
           now > before   ? "+"
           : now < before ? "-"
                          : "",
           format_weight(tree, change_of(weights)).text);
  set_color(style, now > before ? "31" : now < before ? "32" : "0");
  fprintf(style->out, "%10s", change);
  set_color(style, "0");
  fprintf(style->out, " %9s %9s  ", format_weight(tree, before).text,
          format_weight(tree, now).text);
}

static void print_heading(const struct call_tree *tree, const struct text_style *style,
                          const char *first, const char *second, const char *last) {
  set_color(style, "1");
  for (const char *column = first; column; column = column == first ? second : NULL) {
    fprintf(style->out, tree->has_old ? "%10s       Old       New  " : "%16s  ", column);
  }
  fputs(last, style->out);
  set_color(style, "0");
  fputc('\n', style->out);
}

static void print_function(const struct call_tree *tree, const struct text_style *style,
                           uint32_t id) {
  const struct call_function *function = &tree->functions.items[id];
  AUTO_FREE char *name = text_for_terminal(call_tree_name(tree, id));
  AUTO_FREE char *module = text_for_terminal(call_tree_name(tree, function->module));
  if (!name || !module) return;
  int length = (int)strlen(name),
      shown = style->max_name_columns ? MIN(length, style->max_name_columns) : length;
  while (shown < length && (name[shown] & 0xc0) == 0x80) shown++;  // To the end of a character.
  fprintf(style->out, "%.*s%s", shown, name, shown < length ? "..." : "");
  if (*module && !function->is_unnamed && strcmp(module, "[tperf]") != 0) {
    set_color(style, "2");
    fprintf(style->out, "  (%s)", module);
    set_color(style, "0");
  }
  fputc('\n', style->out);
}

// With one profile, the change from nothing is the weight itself.
static int compare_by_total(const void *left, const void *right) {
  const struct function_sum *a = left, *b = right;
  return COMPARE(change_of(b->total), change_of(a->total)) ?: COMPARE(a->function, b->function);
}

static int compare_by_self(const void *left, const void *right) {
  const struct function_sum *a = left, *b = right;
  return COMPARE(change_of(b->self), change_of(a->self)) ?: compare_by_total(left, right);
}

static size_t rows_of(const struct text_style *style, size_t count) {
  return style->max_rows ? MIN(count, style->max_rows) : count;
}

bool format_is_name_of(const char *name, const char *wanted) {
  if (!text_starts_with(name, wanted)) return false;
  name += strlen(wanted);
  return !*name || *name == '(' || text_starts_with(name, "  ");
}

static bool is_trunk(const struct call_tree *tree, const struct function_sum *sum) {
  return percent_of(tree, sum->total, SIDE_NEW) > 90 && percent_of(tree, sum->self, SIDE_NEW) < 1;
}

bool format_hottest(const struct call_tree *tree, const struct text_style *style, bool by_total) {
  size_t count;
  AUTO_FREE struct function_sum *sums = call_tree_sum(tree, SUM_FUNCTIONS, 0, &count);
  if (!sums) return false;
  qsort(sums, count, sizeof *sums, by_total ? compare_by_total : compare_by_self);
  print_heading(tree, style, "Self", "Total", "Function");
  size_t branches = 0;
  for (size_t i = 0; style->hides_trunk && i < count; i++)
    branches += !is_trunk(tree, &sums[i]) && percent_of(tree, sums[i].total, SIDE_NEW) >= 5;
  for (size_t i = 0, rows = 0; i < count && rows < rows_of(style, count); i++) {
    if (style->only_function &&
        !format_is_name_of(call_tree_name(tree, sums[i].function), style->only_function))
      continue;
    if (style->hides_trunk && branches >= style->max_rows && is_trunk(tree, &sums[i])) continue;
    if (style->hides_callers && !change_of(sums[i].self)) continue;
    rows++;
    print_weights(tree, style, sums[i].self);
    print_weights(tree, style, sums[i].total);
    print_function(tree, style, sums[i].function);
  }
  return true;
}

void format_tree(const struct call_tree *tree, const struct text_style *style) {
  print_heading(tree, style, "Total", "Self", "Call tree");
  bool is_shown = true;
  for (uint32_t depth = 0, id = 0; (id = call_tree_next(tree, id, is_shown, &depth));) {
    const struct call_node *node = &tree->nodes.items[id];
    is_shown = MAX(percent_of(tree, node->total, SIDE_NEW),
                   percent_of(tree, node->total, SIDE_OLD)) >= style->min_percent;
    if (!is_shown) continue;
    print_weights(tree, style, node->total);
    print_weights(tree, style, node->self);
    fprintf(style->out, "%*s", (int)MIN(depth - 1, MAX_INDENT), "");
    if (depth > MAX_INDENT) fprintf(style->out, "[%u] ", depth);
    print_function(tree, style, node->function);
  }
}

bool format_calls(const struct call_tree *tree, const struct text_style *style, uint32_t function) {
  static const char *const titles[] = {
      [SUM_FUNCTIONS] = "Function", [SUM_CALLERS] = "Callers", [SUM_CALLEES] = "Callees"};
  for (enum sum_kind kind = SUM_FUNCTIONS; kind <= SUM_CALLEES; kind++) {
    size_t count;
    AUTO_FREE struct function_sum *sums = call_tree_sum(tree, kind, function, &count);
    if (!sums) return false;
    qsort(sums, count, sizeof *sums, compare_by_total);
    if (kind) fputc('\n', style->out);
    print_heading(tree, style, "Total", kind ? NULL : "Self", titles[kind]);
    for (size_t i = 0; i < (kind ? rows_of(style, count) : count); i++) {
      if (!kind && sums[i].function != function) continue;
      print_weights(tree, style, sums[i].total);
      if (!kind) print_weights(tree, style, sums[i].self);
      print_function(tree, style, sums[i].function);
    }
  }
  return true;
}
