#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/analysis/growth.h"
#include "src/report/text/text.h"

enum { WORK_ROWS = 6, ALLOCATION_ROWS = 5 };
#define LEAST_CAUSE_PERCENT 1

struct table {
  const struct text_report *report;
  FILE *out;
  const struct places *places;
  struct causes causes;
};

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
  for (size_t i = 0; i < count; i++)
    says_more |= causes[i].place.call || causes[i].place.frames->file;
  if (!says_more) return;
  text_print_heading(&table->report->style,
                     "%16s  Hottest lines, with the library calls that they make", "Total");
  for (size_t i = 0; i < count; i++) {
    print_share(table, &causes[i]);
    text_print_frame(table->report, table->places, "", *causes[i].place.frames);
    if (causes[i].place.call)
      text_print_name(table->report, table->places, "  in ", causes[i].place.call);
    fputc('\n', table->out);
  }
  fputc('\n', table->out);
}

// A few samples say nothing of a trend, and nor do a few states of the heap.
static void print_trend(const struct table *table, const struct growth *growth,
                        const struct cause *cause) {
  enum { LEAST_SAMPLES = 24, LEAST_STATES = 6 };
  const struct profile *profile = table->places->profile;
  if (!growth->changes || profile->heap_states < LEAST_STATES ||
      profile->duration_ns < LEAST_STATES * profile->heap_step_ns ||
      cause->heap[HEAP_SPACE] <
          LEAST_SAMPLES * profile_event(profile, profile->heap_events[HEAP_SPACE])->period)
    return;
  struct growth_trend trend = growth_judge(growth_of(growth, cause - table->causes.list.items),
                                           growth->step_count, growth->step_ns);
  if (trend.kind == TREND_STEADY)
    fprintf(table->out, ", growing steadily by %s a second",
            format_weight(&table->report->tree, (uint64_t)trend.per_second).text);
  if (trend.kind == TREND_FILLED_ONCE)
    fprintf(table->out, ", filled once, within %s", format_time(trend.settled_ns).text);
  if (trend.kind == TREND_UNEVEN) fputs(", grown unevenly", table->out);
}

static void print_allocations(const struct table *table, const struct profile *profile,
                              const struct view *view) {
  bool is_of_kept = view_is_of_unfreed(view, profile);
  size_t count = count_rows(table, ALLOCATION_ROWS);
  AUTO_GROWTH struct growth growth = {0};
  if (view->event == profile->heap_events[HEAP_SPACE] && profile->timeline.cells.count)
    growth_find(&growth, &table->causes, profile, profile->timeline.interval_ns, NULL);
  for (const struct cause *cause = table->causes.list.items; count--; cause++) {
    uint64_t blocks = cause->heap[is_of_kept ? HEAP_OBJECTS : HEAP_ALLOC_OBJECTS];
    text_set_color(&table->report->style, "1");
    fprintf(
        table->out, "%5.1f%% %9s in %" PRIu64 " block%s", share_of(table, cause),
        text_of_weight(false, true, cause->heap[is_of_kept ? HEAP_SPACE : HEAP_ALLOC_SPACE]).text,
        blocks, blocks == 1 ? "" : "s");
    if (!is_of_kept && !profile->has_sampled_counts)
      fprintf(table->out, ", %.0f%% temporary", percent_of(cause->heap[HEAP_TEMPORARY], blocks));
    print_trend(table, &growth, cause);
    text_set_color(&table->report->style, "0");
    for (size_t i = 0; i < MAX_PLACE_FRAMES && cause->place.frames[i].function; i++)
      text_print_frame(table->report, table->places, i ? "\n          from " : "\n            at ",
                       cause->place.frames[i]);
    fputs(count ? "\n" : "\n\n", table->out);
  }
}

// The waits come first, since a profile that has them was made for them.
bool text_print_causes(const struct text_report *report, const struct profile *profile,
                       const struct view *view) {
  const struct profile_event *event =
      view->event ? profile_event(profile, view->event) : &(struct profile_event){0};
  AUTO_PLACES struct places places;
  places_init(&places, profile, view);
  if (event->has_waits && !view->counts_samples && !view->is_of_wakers) {
    text_print_waits(report, &places);
    text_mention_slowest(report, &places);
  }
  struct table table = {report, report->style.out, .places = &places};
  causes_find(&table.causes, &places, event->is_heap ? PLACE_OF_ALLOCATION : PLACE_OF_WORK);
  event->is_heap ? print_allocations(&table, profile, view) : print_work(&table);
  causes_deinit(&table.causes);
  return !places.is_out_of_memory;
}
