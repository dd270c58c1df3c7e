#include <math.h>

#include "src/report/text.h"

// A change counts if it is so many standard deviations of the sampling, and so much of the whole.
#define LEAST_DEVIATIONS 3
#define LEAST_CHANGE_PERCENT 0.5
// Runs of the same work differ by about this much on a shared machine, beyond the sampling.
#define DRIFT 0.03
#define EQUAL_LENGTH_PERCENT 10
enum { NOISE_ROWS = 3 };

static double whole_of(const struct call_tree *tree, enum side side) {
  return (double)tree->nodes.items[0].total.of[side];
}

// A weight is made of samples, whose number varies as Poisson's law says.
static double variance_of(const struct call_tree *tree, struct weights weights, enum side side) {
  double weight = (double)weights.of[side];
  return weight * whole_of(tree, side) / (double)MAX(tree->samples[side], 1) +
         pow(DRIFT * weight, 2);
}

static double change_of(struct weights weights) {
  return (double)weights.of[SIDE_NEW] - (double)weights.of[SIDE_OLD];
}

static bool has_weight_changed(const struct call_tree *tree, struct weights weights) {
  double noise = LEAST_DEVIATIONS *
                 sqrt(variance_of(tree, weights, SIDE_OLD) + variance_of(tree, weights, SIDE_NEW));
  return fabs(change_of(weights)) >
         MAX(noise,
             LEAST_CHANGE_PERCENT / 100 * MAX(whole_of(tree, SIDE_OLD), whole_of(tree, SIDE_NEW)));
}

static double share_of(const struct call_tree *tree, struct weights weights, enum side side) {
  return percent_of(weights.of[side], tree->nodes.items[0].total.of[side]);
}

static double share_change_of(const struct call_tree *tree, struct weights weights) {
  return share_of(tree, weights, SIDE_NEW) - share_of(tree, weights, SIDE_OLD);
}

static bool has_share_changed(const struct call_tree *tree, struct weights weights) {
  double variance = 0;
  for (int side = 0; side < SIDE_COUNT; side++) {
    double share = share_of(tree, weights, side);
    variance += share * (100 - share) / (double)MAX(tree->samples[side], 1) +
                pow(DRIFT * MIN(share, 100 - share), 2);
  }
  return fabs(share_change_of(tree, weights)) >
         MAX(LEAST_DEVIATIONS * sqrt(variance), LEAST_CHANGE_PERCENT);
}

static bool is_by_share(const struct call_tree *tree) {
  return fabs(change_of(tree->nodes.items[0].total)) >
         EQUAL_LENGTH_PERCENT / 100.0 * whole_of(tree, SIDE_OLD);
}

void format_diff_headline(const struct text_report *report) {
  const struct call_tree *tree = report->tree;
  struct weights all = tree->nodes.items[0].total;
  double times = whole_of(tree, SIDE_NEW) / MAX(whole_of(tree, SIDE_OLD), 1);
  if (is_by_share(tree)) {
    text_print_heading(
        &report->style,
        "New has %.2f times as much as old, so functions are compared by their share of each.",
        times);
  } else {
    text_print_heading(
        &report->style, "New has %+.1f%%%s. Functions are compared by their amounts.",
        100 * (times - 1), has_weight_changed(tree, all) ? "" : ", which is within the noise");
  }
  fputc('\n', report->style.out);
}

enum verdict { CHANGED, IN_STEP, NOISE };

struct change {
  uint32_t function;
  struct weights weights;
  enum verdict verdict;
};

// When one function shrinks, all the others' shares grow. And in a longer run, all amounts do. So a
// change is one of both, in the same direction.
static enum verdict judge(const struct call_tree *tree, struct weights weights) {
  if (!has_weight_changed(tree, weights)) return NOISE;
  return !is_by_share(tree) || (has_share_changed(tree, weights) &&
                                change_of(weights) * share_change_of(tree, weights) > 0)
             ? CHANGED
             : IN_STEP;
}

static int compare_changes(const void *left, const void *right) {
  const struct change *a = left, *b = right;
  return COMPARE(a->verdict, b->verdict) ?: COMPARE(fabs(change_of(b->weights)), fabs(change_of(a->weights))) ?: COMPARE(a->function, b->function);
}

static void print_change(const struct text_report *report, const struct change *change) {
  static const char *const marks[] = {"", "  ~ in step with the whole", "  ~ noise"};
  const struct call_tree *tree = report->tree;
  struct weights weights = change->weights;
  char text[48];
  if (is_by_share(tree)) {
    snprintf(text, sizeof text, "%+.1f pt", share_change_of(tree, weights));
  } else {
    snprintf(text, sizeof text, "%s%s", change_of(weights) < 0 ? "-" : "+",
             format_weight(tree, (uint64_t)fabs(change_of(weights))).text);
  }
  text_set_color(&report->style, change->verdict ? "2" : change_of(weights) > 0 ? "31" : "32");
  fprintf(report->style.out, "%10s", text);
  text_set_color(&report->style, "0");
  for (int side = SIDE_OLD; side >= SIDE_NEW; side--)
    fprintf(report->style.out, "  %5.1f%% %9s", share_of(tree, weights, side),
            format_weight(tree, weights.of[side]).text);
  fputs("  ", report->style.out);
  text_print_function(report, change->function);
  fprintf(report->style.out, "%s\n", marks[change->verdict]);
}

static bool print_changes(const struct text_report *report, uint32_t root, const void *context) {
  bool by_total = *(const bool *)context;
  size_t count, kept = 0, limit = report->style.max_rows;
  AUTO_FREE struct function_sum *sums = call_tree_sum(report->tree, root, SUM_FUNCTIONS, 0, &count);
  AUTO_FREE struct change *changes = calloc(count + 1, sizeof *changes);
  AUTO_FREE bool *is_trunk = text_find_trunk(report, root);
  if (!sums || !changes || !is_trunk) return false;
  for (const struct function_sum *sum = sums; sum < sums + count; sum++) {
    struct weights weights = by_total ? sum->total : sum->self;
    bool is_light = MAX(share_of(report->tree, weights, SIDE_OLD),
                        share_of(report->tree, weights, SIDE_NEW)) < LEAST_PERCENT;
    if (!limit || !(is_light || (by_total && is_trunk[sum->function])))
      changes[kept++] = (struct change){sum->function, weights, judge(report->tree, weights)};
  }
  qsort(changes, kept, sizeof *changes, compare_changes);
  text_print_heading(&report->style, "%10s  %16s  %16s  %s", "Change", "Old", "New",
                     by_total ? "Function, with its callees" : "Function, by itself");
  size_t shown = 0;
  for (size_t marked = 0; shown < kept && (!limit || (shown < limit && marked < NOISE_ROWS));
       shown++) {
    print_change(report, &changes[shown]);
    marked += changes[shown].verdict != CHANGED;
  }
  if (kept && changes->verdict)
    fprintf(report->style.out, "No function%s has changed beyond the noise.\n",
            is_by_share(report->tree) ? "'s share" : "");
  return true;
}

bool format_changes(const struct text_report *report, bool by_total) {
  return text_print_groups(report, print_changes, &by_total);
}
