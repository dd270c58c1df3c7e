// A heap over time, in rows of a round length, each with the place that has grown most.
#include "src/report/analysis/growth.h"

#include "src/report/text/text.h"

enum { BAR_COLUMNS = 16, SHOWN_CALLERS = 2 };

struct row {
  int64_t change, top_change;
  size_t top;  // The index of a cause.
};

static struct row sum_row(const struct growth *growth, size_t step) {
  struct row row = {0};
  for (size_t cause = 0; cause < growth->cause_count; cause++) {
    int64_t change = growth_of(growth, cause)[step];
    row.change += change;
    if (change > row.top_change) row = (struct row){row.change, change, cause};
  }
  return row;
}

static void print_signed(const struct text_report *report, int64_t weight, const char *plus) {
  struct weight_text size = format_weight(&report->tree, llabs(weight));
  fprintf(report->style.out, " %*s%s", 10 - (int)strlen(size.text),
          weight < 0 ? "-"
          : weight   ? plus
                     : "",
          size.text);
}

static void print_place(const struct text_report *report, const struct places *places,
                        const struct place *place) {
  text_print_frame(report, places, "  ", *place->frames);
  for (size_t i = 1; i <= SHOWN_CALLERS && place->frames[i].function; i++)
    text_print_name(report, places, "  from ", place->frames[i].function);
}

static void print_rows(const struct text_report *report, const struct places *places,
                       const struct causes *causes, const struct growth *growth) {
  FILE *out = report->style.out;
  int64_t so_far = 0, most = 0;
  for (size_t step = 0; step < growth->step_count; step++) {
    so_far += sum_row(growth, step).change;
    most = MAX(most, so_far);
  }
  text_print_heading(&report->style, "%9s %9s %10s %10s  %-*s %10s  %s", "--from", "--to",
                     view_is_of_unfreed(places->view, places->profile) && !places->profile->from_ns
                         ? "Live"
                         : "So far",
                     "Change", BAR_COLUMNS, "", "", "Grew most");
  so_far = 0;
  for (size_t step = 0; step < growth->step_count; step++) {
    struct row row = sum_row(growth, step);
    text_print_times(out, places->profile, growth->step_ns, step);
    print_signed(report, so_far += row.change, "");
    print_signed(report, row.change, "+");
    int filled = (int)(percent_of(MAX(so_far, 0), most) * BAR_COLUMNS / 100 + 0.5);
    if (filled || row.top_change)
      fprintf(out, "  %-*.*s", row.top_change ? BAR_COLUMNS : 0, filled, "################");
    if (row.top_change) print_signed(report, row.top_change, "+");
    if (row.top_change) print_place(report, places, &causes->list.items[row.top].place);
    fputc('\n', out);
  }
}

// A row that is much shorter than the time between two states would only repeat its neighbour.
bool text_print_growth(const struct text_report *report, const struct profile *profile,
                       const struct view *view, const char *function) {
  if (!profile->timeline.cells.count) return true;
  AUTO_FREE bool *is_wanted = function ? tree_names_find_locations(profile, view, function) : NULL;
  AUTO_PLACES struct places places;
  AUTO_GROWTH struct growth growth = {0};
  struct causes causes = {0};
  places_init(&places, profile, view);
  causes_find(&causes, &places, PLACE_OF_ALLOCATION);
  size_t rows = MIN(report->style.max_rows ?: MAX_INTERVALS,
                    2 * profile->duration_ns / MAX(profile->heap_step_ns, 1) + 1);
  bool is_found =
      (is_wanted || !function) && !places.is_out_of_memory &&
      growth_find(&growth, &causes, profile,
                  text_choose_row_length(profile->timeline.interval_ns, profile->duration_ns, rows),
                  is_wanted);
  if (is_found) print_rows(report, &places, &causes, &growth);
  causes_deinit(&causes);
  return is_found;
}
