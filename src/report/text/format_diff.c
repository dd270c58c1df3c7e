#include <math.h>

#include "src/report/text/text.h"

enum { NOISE_ROWS = 3 };

struct row {
  uint32_t function;
  struct weights weights;
  struct diff_change change;
};

struct table {
  const struct diff_basis *basis;
  bool by_total;
};

static double share_of(const struct call_tree *tree, struct weights weights, enum side side) {
  return percent_of(weights.of[side], tree->nodes.items[0].total.of[side]);
}

static int compare_rows(const void *left, const void *right) {
  const struct row *a = left, *b = right;
  return diff_compare(a->change, b->change) ?: COMPARE(a->function, b->function);
}

static void print_row(const struct text_report *report, const struct diff_basis *basis,
                      const struct row *row) {
  const struct call_tree *tree = report->tree;
  enum diff_verdict verdict = row->change.verdict;
  double change = diff_shown_change(basis, row->weights);
  char text[48];
  if (basis->is_by_share) {
    snprintf(text, sizeof text, "%+.1f pt", change);
  } else {
    snprintf(text, sizeof text, "%s%s", change < 0 ? "-" : "+",
             format_weight(tree, (uint64_t)fabs(change)).text);
  }
  text_set_color(&report->style, verdict ? "2" : row->change.excess > 0 ? "31" : "32");
  fprintf(report->style.out, "%10s", text);
  text_set_color(&report->style, "0");
  for (int side = SIDE_OLD; side >= SIDE_NEW; side--)
    fprintf(report->style.out, "  %5.1f%% %9s", share_of(tree, row->weights, side),
            format_weight(tree, row->weights.of[side]).text);
  fputs("  ", report->style.out);
  text_print_function(report, row->function);
  fprintf(report->style.out, "%s%s\n", verdict ? "  " : "", diff_verdict_mark(verdict));
}

static bool print_changes(const struct text_report *report, uint32_t root, const void *context) {
  const struct table *table = context;
  size_t count, kept = 0, limit = report->style.max_rows;
  AUTO_FREE struct function_sum *sums = call_tree_sum(report->tree, root, SUM_FUNCTIONS, 0, &count);
  AUTO_FREE struct row *rows = calloc(count + 1, sizeof *rows);
  AUTO_FREE bool *is_trunk = text_find_trunk(report, root);
  if (!sums || !rows || !is_trunk) return false;
  for (const struct function_sum *sum = sums; sum < sums + count; sum++) {
    struct weights weights = table->by_total ? sum->total : sum->self;
    bool is_light = MAX(share_of(report->tree, weights, SIDE_OLD),
                        share_of(report->tree, weights, SIDE_NEW)) < LEAST_PERCENT;
    if (!limit || !(is_light || (table->by_total && is_trunk[sum->function])))
      rows[kept++] = (struct row){sum->function, weights, diff_judge(table->basis, weights)};
  }
  qsort(rows, kept, sizeof *rows, compare_rows);
  text_print_heading(&report->style, "%10s  %16s  %16s  %s", "Change", "Old", "New",
                     table->by_total ? "Function, with its callees" : "Function, by itself");
  for (size_t shown = 0, marked = 0;
       shown < kept && (!limit || (shown < limit && marked < NOISE_ROWS)); shown++) {
    print_row(report, table->basis, &rows[shown]);
    marked += rows[shown].change.verdict != DIFF_CHANGED;
  }
  if (kept && rows->change.verdict)
    fprintf(report->style.out, "No function%s has changed beyond the noise.\n",
            table->basis->is_by_share ? "'s share" : "");
  return true;
}

bool format_changes(const struct text_report *report, const struct diff_basis *basis,
                    bool by_total) {
  return text_print_groups(report, print_changes, &(struct table){basis, by_total});
}
