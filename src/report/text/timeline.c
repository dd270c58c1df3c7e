#include "src/base/clock.h"
#include "src/report/analysis/activity.h"
#include "src/report/text/text.h"

enum { BAR_COLUMNS = 20 };

static void print_row(const struct text_report *report, const struct activity_row *row,
                      uint64_t heaviest) {
  FILE *out = report->style.out;
  int filled = (int)(percent_of(row->weight, heaviest) * BAR_COLUMNS / 100 + 0.5);
  if (row->weight) {
    fprintf(out, " %9s  %-*.*s %5.1f%%  ", format_weight(&report->tree, row->weight).text,
            BAR_COLUMNS, filled, "####################", percent_of(row->top_weight, row->weight));
    text_print_function(report, row->top);
  }
  fputc('\n', out);
}

bool text_print_timeline(const struct text_report *report, const struct profile *profile,
                         const struct view *view, uint64_t from_ns) {
  struct activity activity = {0};
  bool is_found = activity_find(&activity, &report->tree, profile, view, report->style.max_rows);
  AUTO_FREE struct activity_row *rows = activity.rows.items;
  if (!is_found || !rows) return is_found;
  uint64_t length_ns = activity.row_length_ns, heaviest = 0;
  VECTOR_EACH (row, &activity.rows) heaviest = MAX(heaviest, row->weight);
  int decimals = 3;
  for (uint64_t unit = 10 * NS_PER_MS; decimals && length_ns % unit == 0 && from_ns % unit == 0;
       unit *= 10)
    decimals--;
  text_print_heading(&report->style, "%9s %9s %9s  %-*s %6s  %s", "--from", "--to", "Total",
                     BAR_COLUMNS, "", "Share", "Top function");
  for (size_t i = 0; i < activity.rows.count; i++) {
    fprintf(report->style.out, "%8.*fs %8.*fs", decimals, (double)(from_ns + i * length_ns) / 1e9,
            decimals, (double)(from_ns + (i + 1) * length_ns) / 1e9);
    print_row(report, &rows[i], heaviest);
  }
  return true;
}
