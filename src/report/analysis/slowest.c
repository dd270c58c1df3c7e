#include "src/report/analysis/slowest.h"

#include "src/base/clock.h"

// Fewer others give no measure of what is usual.
enum { LEAST_OTHERS = 20 };

static int compare_longest_first(const void *left, const void *right) {
  const struct slow_span *a = left, *b = right;
  return COMPARE(b->length_ns, a->length_ns) ?: COMPARE(a->start_ns, b->start_ns);
}

// The function that most of its samples are in, with one of its lines.
static void find_place_of_stretch(struct places *places, struct slow_row *row) {
  struct place found[SPAN_STACKS];
  size_t count = 0, most_votes = 0;
  for (; count < SPAN_STACKS && row->span.stacks[count]; count++)
    found[count] = places_find(places, row->span.stacks[count], PLACE_OF_WORK, MAX_PLACE_FRAMES);
  for (size_t i = 0; i < count; i++) {
    size_t votes = 0;
    for (size_t j = 0; j < count; j++)
      votes += (found[i].frames[0].function == found[j].frames[0].function) *
               (2 + (found[i].frames[1].function == found[j].frames[1].function));
    if (votes <= most_votes) continue;
    most_votes = votes;
    row->place = found[i];
    row->blocks_loop = places_is_in_task(places, row->span.stacks[i]);
  }
  row->is_place_of_end = !count && row->span.key.stack;
  if (row->is_place_of_end)
    row->place = places_find(places, row->span.key.stack, PLACE_OF_WAIT, MAX_PLACE_FRAMES);
}

// A compiler may make several calls of one line, so stacks can differ where their lines do not.
static bool have_same_lines(struct place left, struct place right) {
  return !memcmp(left.frames, right.frames, sizeof left.frames);
}

// A thread has a stretch after each wait of its own choice.
static uint64_t find_usual(struct places *places, const struct slow_row *row) {
  const struct slow_span *span = &row->span;
  uint64_t time_ns = 0, count = 0;
  VECTOR_EACH (total, &places->profile->totals) {
    struct profile_key key = total->key;
    if (key.thread != span->key.thread || key.is_task) continue;
    bool is_alike = key.reason == span->key.reason &&
                    (!key.reason || have_same_lines(places_find(places, key.stack, PLACE_OF_WAIT,
                                                                MAX_PLACE_FRAMES),
                                                    row->place));
    if (is_alike) time_ns += total->weight;
    if (span->key.reason ? is_alike : key.reason > REASON_RUN_QUEUE)
      count += total->samples + total->unseen_waits;
  }
  if (count <= LEAST_OTHERS || !time_ns) return 0;
  return MAX((time_ns - MIN(span->length_ns, time_ns)) / (count - 1), 1);
}

static bool is_shown(const struct places *places, const struct slow_span *span) {
  struct profile_total total = {.key = span->key};
  if (!span->key.reason)
    total.key.stack =
        span->stacks[span->stacks[SPAN_STACKS / 2] ? SPAN_STACKS / 2 : 0] ?: span->key.stack;
  return view_shows(places->view, places->profile, &total);
}

void slowest_find(slow_rows *rows, struct places *places, const struct slow_spans *spans,
                  size_t most) {
  AUTO_VECTOR VECTOR(struct slow_span) shown = {0};
  VECTOR_EACH (span, &spans->list)
    places->is_out_of_memory |= is_shown(places, span) && !VECTOR_PUSH(&shown, *span);
  VECTOR_SORT(&shown, compare_longest_first);
  shown.count = MIN(shown.count, most);
  VECTOR_EACH (span, &shown) {
    struct slow_row row = {.span = *span};
    if (span->key.reason) {
      row.place = places_find(places, span->key.stack, PLACE_OF_WAIT, MAX_PLACE_FRAMES);
      row.blocks_loop = span->key.reason != REASON_RUN_QUEUE &&
                        span->key.reason != REASON_INTERPRETER_LOCK &&
                        places_is_in_task(places, span->key.stack);
    } else {
      find_place_of_stretch(places, &row);
    }
    if (span - shown.items < LEAST_OTHERS) row.usual_ns = find_usual(places, &row);
    places->is_out_of_memory |= !VECTOR_PUSH(rows, row);
  }
}

bool slow_row_stands_far_out(const struct slow_row *row) {
  enum { TIMES_THE_USUAL = 20 };
  return row->usual_ns &&
         row->span.length_ns >= MAX(10 * NS_PER_MS, TIMES_THE_USUAL * row->usual_ns);
}
