// The page's tables of waits and of the slowest. They are of the whole trace.
#include <inttypes.h>

#include "src/base/text.h"
#include "src/profiling/frames/short_name.h"
#include "src/report/analysis/slowest.h"
#include "src/report/analysis/wait_rows.h"
#include "src/report/page/page.h"

enum { WAIT_ROWS = 200, PARTS = 3, SLOW_ROWS = 20 };

// As a string, with its callers.
static void print_frames(const struct places *places, const struct place_frame *frames, size_t most,
                         FILE *out) {
  AUTO_BUFFER struct buffer text = {0}, scratch = {0};
  for (size_t i = 0; i < most && frames[i].function; i++) {
    buffer_append_format(&text, i ? " from %s" : "%s",
                         short_name(places_text(places, frames[i].function), NAME_SHORT, &scratch));
    if (frames[i].line)
      buffer_append_format(&text, " (%s:%u)",
                           text_last_path_part(places_text(places, frames[i].file)),
                           frames[i].line);
  }
  text_print_json(out, "", text.size ? (const char *)text.data : "");
}

static void print_parts(const struct places *places, const char *name, const row_parts *parts,
                        FILE *out) {
  fprintf(out, ",\"%s\":[", name);
  for (size_t i = 0; i < MIN(parts->count, PARTS); i++) {
    const struct row_part *part = &parts->items[i];
    fprintf(out, "%s[%" PRIu64 ",", i ? "," : "", part->weight);
    if (part->waker && part->waker != WAKER_THREAD) {
      text_print_json(out, "", waker_names[part->waker]);
    } else {
      print_frames(places, part->frames, COUNT_OF(part->frames), out);
    }
    fputc(']', out);
  }
  fputc(']', out);
}

static void print_wait(const struct places *places, const struct wait_row *row, FILE *out) {
  bool is_task = row->key.is_task;
  fprintf(out,
          "{\"reason\":%d,\"isTask\":%d,\"blocksLoop\":%d,\"weight\":%" PRIu64 ",\"count\":%" PRIu64
          ",\"longest\":%" PRIu64 ",\"place\":",
          row->key.reason, is_task, row->key.blocks_loop, row->weight,
          !is_task && wait_row_has_true_count(row) ? row->count : 0,
          is_task || row->is_longest_estimate ? 0 : row->longest);
  print_frames(places, &row->key.frame, 1, out);
  text_print_json(out, ",\"function\":", places_text(places, row->key.frame.function));
  print_parts(places, "callers", &row->callers, out);
  print_parts(places, "wakers", &row->wakers, out);
  fputc('}', out);
}

static void print_slowest(struct places *places, const char *name, const struct slow_spans *spans,
                          FILE *out) {
  AUTO_VECTOR slow_rows rows = {0};
  AUTO_BUFFER struct buffer scratch = {0};
  slowest_find(&rows, places, spans, SLOW_ROWS);
  fprintf(out, ",\"%s\":[", name);
  VECTOR_EACH (row, &rows) {
    fprintf(out, "%s{\"startNs\":%" PRIu64 ",\"lengthNs\":%" PRIu64 ",\"reason\":%d,\"place\":",
            row == rows.items ? "" : ",", row->span.start_ns, row->span.length_ns,
            row->span.key.reason);
    print_frames(places, row->place.frames, row->is_place_of_end ? 0 : PARTS, out);
    text_print_json(
        out, ",\"thread\":", view_task_title(places->profile, row->span.key.thread, &scratch));
    fputc('}', out);
  }
  fputc(']', out);
}

bool page_waits_print(const struct report *report, FILE *out) {
  const struct profile *profile = report->profiles;
  const struct view *view = report->views;
  if (!view->event || !profile_event(profile, view->event)->has_waits || view->is_of_wakers)
    return true;
  AUTO_PLACES struct places places;
  AUTO_WAIT_ROWS struct wait_rows rows = {0};
  places_init(&places, profile, view);
  wait_rows_find(&rows, &places);
  text_print_json(out, ",\"wakersAdvice\":", profile->has_wakers ? "" : WAKERS_ADVICE);
  fputs(",\"waits\":[", out);
  // Idle places come last.
  for (size_t is_idle = 0, count = 0; is_idle <= 1; is_idle++) {
    VECTOR_EACH (row, &rows.list) {
      if ((row->key.reason == REASON_IDLE) != is_idle || count == WAIT_ROWS) continue;
      if (count++) fputc(',', out);
      print_wait(&places, row, out);
    }
  }
  fputc(']', out);
  print_slowest(&places, "stretches", &profile->stretches, out);
  print_slowest(&places, "longWaits", &profile->long_waits, out);
  return !places.is_out_of_memory;
}
