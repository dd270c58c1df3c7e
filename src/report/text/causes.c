#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/analysis/causes.h"
#include "src/report/model/short_name.h"
#include "src/report/text/text.h"

enum { WORK_ROWS = 6, ALLOCATION_ROWS = 5, WAIT_ROWS = 5, MAX_NAME_BYTES = 56 };
#define LEAST_CAUSE_PERCENT 1

struct table {
  const struct text_report *report;
  FILE *out;
  struct causes causes;
};

static void print_text(const struct table *table, const char *before, uint32_t id, bool is_name) {
  AUTO_BUFFER struct buffer text = {0};
  fprintf(
      table->out, "%s%s", before,
      short_name_for_terminal(causes_text(&table->causes, id), is_name ? NAME_SHORT : NAME_WHOLE,
                              table->report->style.max_name_bytes ? MAX_NAME_BYTES : 0, &text));
}

static void print_frame(const struct table *table, const char *before, struct cause_frame frame) {
  print_text(table, before, frame.function, true);
  if (!frame.file) return;
  const char *path = causes_text(&table->causes, frame.file);
  text_print(table->out, "  ",
             table->report->style.max_name_bytes ? text_last_path_part(path) : path, ":");
  fprintf(table->out, "%u", frame.line);
}

static double share_of(const struct table *table, const struct cause *cause) {
  return percent_of(cause->weight, table->report->tree.nodes.items[0].total.of[SIDE_NEW]);
}

static void print_share(const struct table *table, const struct cause *cause) {
  fprintf(table->out, "%5.1f%% %9s  ", share_of(table, cause),
          format_weight(&table->report->tree, cause->weight).text);
}

// How many of the first are worth a row.
static size_t count_rows(const struct table *table, size_t limit) {
  size_t count = 0;
  limit = MIN(limit, table->report->style.max_rows ?: limit);
  while (count < MIN(table->causes.list.count, limit) &&
         percent_of(table->causes.list.items[count].weight, table->causes.weight) >=
             LEAST_CAUSE_PERCENT)
    count++;
  return count;
}

static void print_work(const struct table *table) {
  const struct cause *causes = table->causes.list.items;
  size_t count = count_rows(table, WORK_ROWS);
  bool says_more = false;
  for (size_t i = 0; i < count; i++) says_more |= causes[i].key.call || causes[i].key.frames->file;
  if (!says_more) return;
  text_print_heading(&table->report->style,
                     "%16s  Hottest lines, with the library calls that they make", "Total");
  for (size_t i = 0; i < count; i++) {
    print_share(table, &causes[i]);
    print_frame(table, "", *causes[i].key.frames);
    if (causes[i].key.call) print_text(table, "  in ", causes[i].key.call, true);
    fputc('\n', table->out);
  }
  fputc('\n', table->out);
}

static void print_allocations(const struct table *table, const struct profile *profile,
                              const struct view *view) {
  bool is_of_kept = view_is_of_unfreed(view, profile);
  size_t count = count_rows(table, ALLOCATION_ROWS);
  for (const struct cause *cause = table->causes.list.items; count--; cause++) {
    uint64_t blocks = cause->heap[is_of_kept ? HEAP_OBJECTS : HEAP_ALLOC_OBJECTS];
    text_set_color(&table->report->style, "1");
    fprintf(
        table->out, "%5.1f%% %9s in %" PRIu64 " block%s", share_of(table, cause),
        text_of_weight(false, true, cause->heap[is_of_kept ? HEAP_SPACE : HEAP_ALLOC_SPACE]).text,
        blocks, blocks == 1 ? "" : "s");
    if (!is_of_kept && !profile->has_sampled_counts)
      fprintf(table->out, ", %.0f%% temporary", percent_of(cause->heap[HEAP_TEMPORARY], blocks));
    text_set_color(&table->report->style, "0");
    for (size_t i = 0; i < MAX_CAUSE_FRAMES && cause->key.frames[i].function; i++)
      print_frame(table, i ? "\n          from " : "\n            at ", cause->key.frames[i]);
    fputs(count ? "\n" : "\n\n", table->out);
  }
}

// Where a thread keeps changing between short waits, nothing says whose the unseen ones were.
static bool has_true_count(const struct cause *cause) {
  enum { FEW_CHANGES = 2, SAMPLES_PER_CHANGE = 30 };
  return !cause->has_uncounted && cause->doubtful_samples * 2 <= cause->shared_samples &&
         cause->doubtful_samples <= FEW_CHANGES + cause->shared_samples / SAMPLES_PER_CHANGE;
}

// A dash stands for what the capture could not know.
static void print_lengths(const struct table *table, const struct cause *cause) {
  if (!has_true_count(cause)) {
    fprintf(table->out, "%7s %9s", "-", "-");
  } else {
    fprintf(table->out, "%7" PRIu64 " %9s", cause->samples,
            text_of_weight(true, false, cause->weight / MAX(cause->samples, 1)).text);
  }
  fprintf(table->out, " %9s  ",
          cause->is_heaviest_estimate ? "-" : text_of_weight(true, false, cause->heaviest).text);
}

// Each kind has its own rows, so that threads with nothing to do cannot bury those that contend.
static void print_waits(const struct table *table, enum wait_kind kind) {
  static const char *const titles[] = {"Waits for locks", "Waits for data, for a CPU, and others",
                                       "Idle, or waiting for other threads"};
  uint64_t all = 0;
  size_t rows = 0;
  VECTOR_EACH (cause, &table->causes.list) all += cause->key.wait_kind == kind ? cause->weight : 0;
  VECTOR_EACH (cause, &table->causes.list) {
    if (cause->key.wait_kind != kind) continue;
    bool is_light = percent_of(cause->weight, all) < LEAST_CAUSE_PERCENT ||
                    (kind != WAIT_FOR_LOCK && share_of(table, cause) < LEAST_PERCENT);
    if (rows == WAIT_ROWS || is_light) break;
    if (!rows++)
      text_print_heading(&table->report->style, "%16s  %7s %9s %9s  %s", "Total", "Count", "Mean",
                         "Longest", titles[kind]);
    print_share(table, cause);
    print_lengths(table, cause);
    print_frame(table, "", *cause->key.frames);
    if (cause->key.call) print_text(table, "  in ", cause->key.call, true);
    if (cause->key.thread) print_text(table, "  on ", cause->key.thread, false);
    fputc('\n', table->out);
  }
  if (rows) fputc('\n', table->out);
}

static bool print_kind(const struct text_report *report, const struct profile *profile,
                       const struct view *view, enum cause_kind kind) {
  struct table table = {report, .out = report->style.out};
  bool is_found = causes_find(&table.causes, profile, view, kind);
  if (is_found && kind == CAUSE_OF_WORK) print_work(&table);
  if (is_found && kind == CAUSE_OF_ALLOCATION) print_allocations(&table, profile, view);
  for (int waits = 0; is_found && kind == CAUSE_OF_WAIT && waits < WAIT_KINDS; waits++)
    print_waits(&table, waits);
  causes_deinit(&table.causes);
  return is_found;
}

bool text_print_causes(const struct text_report *report, const struct profile *profile,
                       const struct view *view) {
  const struct profile_event *event =
      view->event ? profile_event(profile, view->event) : &(struct profile_event){0};
  if (event->is_heap) return print_kind(report, profile, view, CAUSE_OF_ALLOCATION);
  return print_kind(report, profile, view, CAUSE_OF_WORK) &&
         (!event->has_waits || view->counts_samples ||
          print_kind(report, profile, view, CAUSE_OF_WAIT));
}
