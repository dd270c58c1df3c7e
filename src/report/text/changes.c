#include <math.h>

#include "src/report/text/text.h"

const char *const text_verdict_marks[] = {
    [DIFF_CHANGED] = "", [DIFF_IN_STEP] = "~ in step with the rest", [DIFF_NOISE] = "~ noise"};

const char *text_of_basis(const struct diff_basis *basis, struct buffer *out) {
  double times = (double)basis->whole.of[SIDE_NEW] / (double)MAX(basis->whole.of[SIDE_OLD], 1);
  if (!basis->whole.of[SIDE_OLD]) {
    buffer_format(out, "Old has nothing");
  } else if (fabs(times - 1) > DIFF_EQUAL_LENGTH) {
    buffer_format(out, "New has %.2f times as much as old", times);
  } else {
    buffer_format(
        out, "New has %+.1f%%%s", 100 * (times - 1),
        diff_has_amount_changed(basis, basis->whole) ? "" : ", which is within the noise");
  }
  buffer_append_format(out, ". Functions are compared by their %s",
                       basis->is_by_share ? "share" : "amounts");
  if (basis->scale != 1)
    buffer_append_format(out, ", against those that have %.2f times as much", basis->scale);
  return buffer_append_format(
      out, ".%s",
      basis->is_ambiguous ? "\nEither some became slower or the others faster; to tell which, "
                            "record the same amount of work twice."
                          : "");
}

static void print_row(const struct text_report *report, const struct diff_basis *basis,
                      const struct function_change *row) {
  enum diff_verdict verdict = row->change.verdict;
  double change = diff_shown_change(basis, row->weights);
  char text[48];
  if (basis->is_by_share) {
    snprintf(text, sizeof text, "%+.1f pt", change);
  } else {
    snprintf(text, sizeof text, "%s", text_of_change(&report->tree, change).text);
  }
  text_set_color(&report->style, verdict ? "2" : row->change.excess > 0 ? "31" : "32");
  fprintf(report->style.out, "%10s", text);
  text_set_color(&report->style, "0");
  fputs("  ", report->style.out);
  text_print_weights(report, row->weights);
  text_print_function(report, row->function);
  fprintf(report->style.out, "%s%s\n", verdict ? "  " : "", text_verdict_marks[verdict]);
}

bool text_print_changes(const struct text_report *report, const struct diff_basis *basis,
                        bool by_total) {
  TEXT_EACH_GROUP (group, report) {
    size_t count;
    struct ranking ranking = {group.root, .by_total = by_total, report->style.max_rows};
    AUTO_FREE struct function_change *rows = rank_changes(&report->tree, basis, ranking, &count);
    if (!rows) return false;
    text_print_heading(&report->style, "%10s  %16s  %16s  %s", "Change", "Old", "New",
                       by_total ? "Function, with its callees" : "Function, by itself");
    for (size_t i = 0; i < count; i++) print_row(report, basis, &rows[i]);
    if (count && rows->change.verdict)
      fprintf(report->style.out, "No function%s has changed beyond the noise.\n",
              basis->is_by_share ? "'s share" : "");
  }
  return true;
}
