// A profile's weight over time, in rows of a round length, each with its hottest function.
#include "src/base/clock.h"
#include "src/report/text/text.h"

enum { BAR_COLUMNS = 20 };

struct row {
  uint64_t weight;
  uint64_t top_weight;
  uint32_t top;  // The function with the most weight of its own.
};

uint64_t text_choose_row_length(uint64_t interval_ns, uint64_t duration_ns, size_t max_rows) {
  static const int digits[] = {1, 2, 5};
  for (uint64_t power = NS_PER_MS;; power *= 10) {
    for (size_t i = 0; i < COUNT_OF(digits); i++) {
      uint64_t length_ns = digits[i] * power;
      if (length_ns % interval_ns == 0 && duration_ns / length_ns < max_rows) return length_ns;
    }
  }
}

void text_print_times(FILE *out, const struct profile *profile, uint64_t length_ns, size_t row) {
  uint64_t from_ns = profile->from_ns;
  if (profile->started_at_ns && length_ns >= 60 * NS_PER_S) {
    // A line before the row tells of a new date or zone.
    uint64_t start_ns = profile->started_at_ns + row * length_ns;
    struct clock_text day = clock_time_format("%F %Z", start_ns);
    if (row && strcmp(day.text, clock_time_format("%F %Z", start_ns - length_ns).text) != 0)
      fprintf(out, "%s\n", day.text);
    fprintf(out, "%9s %9s", clock_time_format("%T", start_ns).text,
            clock_time_format("%T", start_ns + length_ns).text);
    return;
  }
  int decimals = 3;
  for (uint64_t unit = 10 * NS_PER_MS; decimals && length_ns % unit == 0 && from_ns % unit == 0;
       unit *= 10)
    decimals--;
  fprintf(out, "%8.*fs %8.*fs", decimals, (double)(from_ns + row * length_ns) / 1e9, decimals,
          (double)(from_ns + (row + 1) * length_ns) / 1e9);
}

// The innermost of those that are most likely the user's. Zero unless the stack is wanted.
static uint32_t function_of(const struct call_tree *tree, uint32_t leaf, const bool *is_wanted) {
  const struct call_node *nodes = tree->nodes.items;
  const struct call_function *functions = tree->functions.items;
  uint32_t best = nodes[leaf].function;
  bool has_wanted = !is_wanted;
  for (uint32_t id = leaf; id; id = nodes[id].parent) {
    uint32_t function = nodes[id].function;
    has_wanted = has_wanted || is_wanted[function];
    if (functions[function].owner > functions[best].owner) best = function;
  }
  return has_wanted ? best : 0;
}

static bool sum_rows(const struct call_tree *tree, const struct profile *profile,
                     const struct view *view, const bool *is_wanted, uint64_t length_ns,
                     struct row *rows) {
  const struct timeline *timeline = &profile->timeline;
  struct hash_map weights = {0};  // Plus one, by row and function.
  bool has_memory = true;
  VECTOR_EACH (cell, &timeline->cells) {
    bool is_idle = profile->totals.items[cell->total - 1].key.reason == REASON_IDLE;
    uint32_t function = is_idle ? 0 : function_of(tree, tree->leaves.items[cell->total], is_wanted);
    if (!function) continue;
    uint64_t index = cell->interval * timeline->interval_ns / length_ns,
             key = index << 32 | function,
             weight = view->counts_samples ? cell->samples : cell->weight;
    uint64_t sum = ((uintptr_t)hash_map_get(&weights, key) ?: 1) + weight;
    has_memory &=
        hash_map_put(&weights, key, (void *)(uintptr_t)sum);  // NOLINT(performance-no-int-to-ptr)
    struct row *row = &rows[index];
    row->weight += weight;
    if (sum - 1 > row->top_weight) *row = (struct row){row->weight, sum - 1, function};
  }
  hash_map_deinit(&weights);
  return has_memory;
}

static void print_row(const struct text_report *report, const struct row *row, uint64_t heaviest) {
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
                         const struct view *view, const bool *is_wanted) {
  const struct timeline *timeline = &profile->timeline;
  if (!timeline->cells.count) return true;
  uint64_t last_ns = 0, heaviest = 0;
  VECTOR_EACH (cell, &timeline->cells)
    last_ns = MAX(last_ns, cell->interval * timeline->interval_ns);
  uint64_t length_ns = text_choose_row_length(timeline->interval_ns, last_ns,
                                              report->style.max_rows ?: MAX_INTERVALS);
  size_t count = last_ns / length_ns + 1;
  AUTO_FREE struct row *rows = calloc(count, sizeof *rows);
  if (!rows || !sum_rows(&report->tree, profile, view, is_wanted, length_ns, rows)) return false;
  for (size_t i = 0; i < count; i++) heaviest = MAX(heaviest, rows[i].weight);
  text_print_heading(&report->style, "%9s %9s %9s  %-*s %6s  %s", "--from", "--to", "Total",
                     BAR_COLUMNS, "", "Share", "Top function");
  for (size_t i = 0; i < count; i++) {
    text_print_times(report->style.out, profile, length_ns, i);
    print_row(report, &rows[i], heaviest);
  }
  return true;
}
