// The longest stretches of work and the longest waits.
#include "src/report/analysis/slowest.h"

#include "src/base/text.h"
#include "src/report/text/text.h"

enum { MOST_MENTIONED = 20, THREAD_COLUMNS = 24, SHOWN_CALLERS = 2 };

static void print_place(const struct text_report *report, const struct places *places,
                        const struct slow_row *row) {
  const struct place_frame *frames = row->place.frames;
  if (!frames->function) fputs("[no sample]", report->style.out);
  if (frames->function)
    text_print_frame(report, places, row->is_place_of_end ? "until a wait in " : "", *frames);
  for (size_t i = 1; i <= SHOWN_CALLERS && frames[i].function; i++)
    text_print_name(report, places, "  from ", frames[i].function);
  if (row->blocks_loop) fputs("  (blocks its event loop)", report->style.out);
}

static void print_row(const struct text_report *report, const struct places *places,
                      const struct slow_row *row) {
  const struct slow_span *span = &row->span;
  AUTO_BUFFER struct buffer scratch = {0};
  AUTO_FREE char *thread = text_for_terminal(
      span->key.thread ? view_task_title(places->profile, span->key.thread, &scratch) : "");
  fprintf(report->style.out, "%9.3fs %9s  %-*s  ", (double)span->start_ns / 1e9,
          format_time(span->length_ns).text, THREAD_COLUMNS, thread ?: "");
  if (span->key.reason) fprintf(report->style.out, "%s: ", wait_reason_names[span->key.reason]);
  print_place(report, places, row);
  fputc('\n', report->style.out);
}

bool text_print_slowest(const struct text_report *report, const struct profile *profile,
                        const struct view *view) {
  AUTO_PLACES struct places places;
  places_init(&places, profile, view);
  size_t most = report->style.max_rows ? MAX(report->style.max_rows / 2, 1) : SIZE_MAX;
  for (int is_of_waits = 0; is_of_waits <= 1; is_of_waits++) {
    AUTO_VECTOR slow_rows rows = {0};
    slowest_find(&rows, &places, is_of_waits ? &profile->long_waits : &profile->stretches, most);
    if (is_of_waits) fputc('\n', report->style.out);
    text_print_heading(&report->style, "%10s %9s  %-*s  %s", "Start", "Length", THREAD_COLUMNS,
                       "Thread",
                       is_of_waits ? "Longest waits that are not idle"
                                   : "Longest stretches of work between two waits");
    VECTOR_EACH (row, &rows) print_row(report, &places, row);
    if (!rows.count) fputs("None is known.\n", report->style.out);
  }
  return !places.is_out_of_memory;
}

// Returns whether it has.
static bool mention(const struct text_report *report, struct places *places,
                    const struct slow_spans *spans, const char *noun) {
  AUTO_VECTOR slow_rows rows = {0};
  slowest_find(&rows, places, spans, MOST_MENTIONED);
  const struct slow_row *first = NULL;
  size_t count = 0;
  VECTOR_EACH (row, &rows) {
    if (!slow_row_stands_far_out(row) || row->span.key.reason == REASON_RUN_QUEUE) continue;
    first = first ?: row;
    count++;
  }
  if (!first) return false;
  fprintf(report->style.out,
          "%s that stand far out: %zu%s, up to %s where %s is usual, at %.3fs: ", noun, count,
          count == MOST_MENTIONED ? " or more" : "", format_time(first->span.length_ns).text,
          format_time(first->usual_ns).text, (double)first->span.start_ns / 1e9);
  print_place(report, places, first);
  fputc('\n', report->style.out);
  return true;
}

void text_mention_slowest(const struct text_report *report, struct places *places) {
  bool has_stretches = mention(report, places, &places->profile->stretches, "Stretches of work");
  if (mention(report, places, &places->profile->long_waits, "Waits") || has_stretches)
    fputs("`tperf report --slowest` lists them.\n\n", report->style.out);
}
