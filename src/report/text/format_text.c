#include "src/report/text/text.h"
#include "src/tracing/event_names.h"

enum { MAX_INDENT = 60 };

void format_states(const struct call_tree *tree, enum side side, FILE *out) {
  uint64_t waiting = tree->waiting.of[side],
           running = tree->nodes.items[0].total.of[side] - waiting;
  if (!strcmp(tree->unit, WALL_EVENT_NAME))
    fprintf(out, ": %s running and %s waiting", format_weight(tree, running).text,
            format_weight(tree, waiting).text);
}

static double larger_percent(const struct call_tree *tree, struct weights weights) {
  const uint64_t *all = tree->nodes.items[0].total.of;
  return MAX(percent_of(weights.of[SIDE_NEW], all[SIDE_NEW]),
             percent_of(weights.of[SIDE_OLD], all[SIDE_OLD]));
}

static uint64_t change_of(struct weights weights) {
  return MAX(weights.of[SIDE_NEW], weights.of[SIDE_OLD]) -
         MIN(weights.of[SIDE_NEW], weights.of[SIDE_OLD]);
}

static void print_weights(const struct text_report *report, struct weights weights) {
  const struct call_tree *tree = report->tree;
  for (int side = tree->has_old ? SIDE_OLD : SIDE_NEW; side >= SIDE_NEW; side--) {
    fprintf(report->style.out, "%5.1f%% %9s  ",
            percent_of(weights.of[side], tree->nodes.items[0].total.of[side]),
            format_weight(tree, weights.of[side]).text);
  }
}

// The second may be null.
static void print_columns(const struct text_report *report, const char *first, const char *second,
                          const char *last) {
  char text[96] = "";
  for (const char *column = first; column; column = column == first ? second : NULL) {
    size_t used = strlen(text);
    snprintf(text + used, sizeof text - used,
             report->tree->has_old ? "%11s, old  %11s, new  " : "%16s  ", column, column);
  }
  text_print_heading(&report->style, "%s%s", text, last);
}

static void end_row(const struct text_report *report, uint32_t function) {
  text_print_function(report, function);
  fputc('\n', report->style.out);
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

// Counts the row if it is to be shown.
static bool takes_row(const struct text_report *report, struct weights weights, size_t *rows) {
  size_t limit = report->style.max_rows;
  return !limit ||
         (*rows < limit && larger_percent(report->tree, weights) >= LEAST_PERCENT && ++*rows);
}

struct listing {
  bool by_total;
  const bool *is_wanted;
};

static bool print_hottest(const struct text_report *report, uint32_t root, const void *context) {
  const struct listing *listing = context;
  size_t count, rows = 0;
  AUTO_FREE struct function_sum *sums = call_tree_sum(report->tree, root, SUM_FUNCTIONS, 0, &count);
  AUTO_FREE bool *is_trunk = text_find_trunk(report, root);
  if (!sums || !is_trunk) return false;
  qsort(sums, count, sizeof *sums, listing->by_total ? compare_by_total : compare_by_self);
  print_columns(report, "Self", "Total", "Function");
  for (const struct function_sum *sum = sums; sum < sums + count; sum++) {
    bool is_left_out = listing->is_wanted
                           ? !listing->is_wanted[sum->function]
                           : is_trunk[sum->function] && larger_percent(report->tree, sum->self) <
                                                            (listing->by_total ? 1 : LEAST_PERCENT);
    if (is_left_out ||
        !takes_row(report, listing->by_total || listing->is_wanted ? sum->total : sum->self, &rows))
      continue;
    print_weights(report, sum->self);
    print_weights(report, sum->total);
    end_row(report, sum->function);
  }
  return true;
}

bool format_hottest(const struct text_report *report, bool by_total, const bool *is_wanted) {
  return text_print_groups(report, print_hottest, &(struct listing){by_total, is_wanted});
}

static bool print_rows(const struct text_report *report, uint32_t root, const void *title) {
  const struct call_node *nodes = report->tree->nodes.items;
  size_t rows = 0;
  print_columns(report, "Total", NULL, title);
  for (uint32_t id = nodes[root].first_child; id; id = nodes[id].next_sibling) {
    if (!takes_row(report, nodes[id].total, &rows)) continue;
    print_weights(report, nodes[id].total);
    end_row(report, nodes[id].function);
  }
  return true;
}

void format_rows(const struct text_report *report, const char *title) {
  text_print_groups(report, print_rows, title);
}

static void print_trunk(const struct text_report *report, uint32_t root, uint32_t end) {
  enum { SHOWN_CALLS = 4, SHOWN_BYTES = 120 };
  const struct call_node *nodes = report->tree->nodes.items;
  const char *calls[SHOWN_CALLS];
  size_t count = 0, bytes = 0;
  bool is_cut = false;
  for (uint32_t id = nodes[end].parent;
       id != root && !is_cut && !report->tree->functions.items[nodes[id].function].is_start_up;
       id = nodes[id].parent) {
    const char *name = report->names.items[nodes[id].function];
    bytes += strlen(name);
    is_cut = count == SHOWN_CALLS || (count && bytes > SHOWN_BYTES);
    if (!is_cut) calls[count++] = name;
  }
  if (count) fputs(is_cut ? "All under … > " : "All under ", report->style.out);
  while (count--) fprintf(report->style.out, "%s%s", calls[count], count ? " > " : ":\n");
}

// A function that starts a thread gives its place to its callees.
static void print_branches(const struct text_report *report, uint32_t top, bool shows_top,
                           bool is_inverted) {
  const struct text_style *style = &report->style;
  VECTOR(uint32_t) indents = {0};  // By depth.
  bool enters = true;
  for (uint32_t depth = 1, id = top; VECTOR_RESERVE(&indents, depth + (size_t)1);) {
    const struct call_node *node = &report->tree->nodes.items[id];
    uint32_t indent = indents.items[depth - 1];
    // The function that the user asked for is shown, however light or plain it is.
    bool is_subject = report->has_subject && is_inverted && depth == 2;
    bool is_start_up = style->min_percent > 0 && id != top && !is_subject &&
                       report->tree->functions.items[node->function].is_start_up;
    bool is_passed = id == top ? !shows_top : is_start_up && node->first_child;
    enters =
        id == top || is_subject || larger_percent(report->tree, node->total) >= style->min_percent;
    if (enters && !is_passed && !(is_inverted && indent && is_start_up)) {
      print_weights(report, node->total);
      if (!is_inverted) print_weights(report, node->self);
      fprintf(style->out, "%*s", (int)MIN(indent, MAX_INDENT), "");
      if (indent >= MAX_INDENT) fprintf(style->out, "[%u] ", indent + 1);
      end_row(report, node->function);
    }
    indents.items[depth] = indent + !is_passed;
    enters &= !style->max_depth || indents.items[depth] < style->max_depth;
    id = call_tree_next(report->tree, id, enters, &depth);
    if (!id || depth <= 1) break;
  }
  VECTOR_FREE(&indents);
}

static bool print_tree(const struct text_report *report, uint32_t root, const void *context) {
  bool is_inverted = *(const bool *)context;
  uint32_t top = is_inverted || report->style.min_percent <= 0
                     ? root
                     : call_tree_trunk_end(report->tree, root);
  if (top != root) print_trunk(report, root, top);
  print_columns(report, "Total", is_inverted ? NULL : "Self",
                is_inverted ? "Functions, and under each its callers" : "Call tree");
  print_branches(report, top, top != root, is_inverted);
  return true;
}

void format_tree(const struct text_report *report, bool is_inverted) {
  text_print_groups(report, print_tree, &is_inverted);
}

static bool print_calls(const struct text_report *report, uint32_t root, const void *context) {
  static const char *const titles[] = {
      [SUM_FUNCTIONS] = "Function", [SUM_CALLERS] = "Callers", [SUM_CALLEES] = "Callees"};
  uint32_t function = *(const uint32_t *)context;
  for (enum sum_kind kind = SUM_FUNCTIONS; kind <= SUM_CALLEES; kind++) {
    size_t count, rows = 0;
    AUTO_FREE struct function_sum *sums = call_tree_sum(report->tree, root, kind, function, &count);
    if (!sums) return false;
    qsort(sums, count, sizeof *sums, compare_by_total);
    if (kind) fputc('\n', report->style.out);
    print_columns(report, "Total", kind ? NULL : "Self", titles[kind]);
    for (const struct function_sum *sum = sums; sum < sums + count; sum++) {
      if (kind ? !takes_row(report, sum->total, &rows) : sum->function != function) continue;
      print_weights(report, sum->total);
      if (!kind) print_weights(report, sum->self);
      end_row(report, sum->function);
    }
  }
  return true;
}

bool format_calls(const struct text_report *report, uint32_t function) {
  return text_print_groups(report, print_calls, &function);
}
