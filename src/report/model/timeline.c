#include "src/report/model/timeline.h"

#include "src/base/clock.h"
#include "src/base/macros.h"

// A total's samples come nearly in the order of time, so only its newest cell is worth a look.
static bool add_cell(struct timeline *timeline, struct timeline_cell cell) {
  if (!VECTOR_RESERVE(&timeline->newest, cell.total + (size_t)1)) return false;
  uint32_t *newest = &timeline->newest.items[cell.total];
  if (*newest) {
    struct timeline_cell *last = &timeline->cells.items[*newest - 1];
    if (last->interval == cell.interval && last->samples + cell.samples <= UINT16_MAX) {
      last->samples += cell.samples;
      last->weight += cell.weight;
      return true;
    }
  }
  if (!VECTOR_PUSH(&timeline->cells, cell)) return false;
  *newest = timeline->cells.count;
  return true;
}

// Makes the intervals `factor` times as long, and merges the cells that then coincide.
static bool merge_cells(struct timeline *timeline, uint32_t factor) {
  size_t count = timeline->cells.count;
  timeline->interval_ns *= factor;
  timeline->cells.count = 0;
  VECTOR_FREE(&timeline->newest);
  for (size_t i = 0; i < count; i++) {
    struct timeline_cell cell = timeline->cells.items[i];
    cell.interval /= factor;
    if (cell.total && !add_cell(timeline, cell)) return false;
  }
  VECTOR_SHRINK(&timeline->cells);
  return true;
}

// From 1 ms to 2, 10, 20, 100 and so on, each of which is a multiple of the last.
static bool widen(struct timeline *timeline) {
  uint64_t first_digit = timeline->interval_ns;
  while (first_digit >= 10) first_digit /= 10;
  return merge_cells(timeline, first_digit == 1 ? 2 : 5);
}

static int compare_cells(const void *left, const void *right) {
  const struct timeline_cell *a = left, *b = right;
  return COMPARE(a->total, b->total) ?: COMPARE(a->interval, b->interval);
}

bool timeline_regroup(struct timeline *timeline, const uint32_t *groups) {
  VECTOR_EACH (cell, &timeline->cells) cell->total = groups[cell->total];
  VECTOR_SORT(&timeline->cells, compare_cells);
  return merge_cells(timeline, 1);
}

bool timeline_add(struct timeline *timeline, uint32_t total, uint16_t samples, uint64_t time_ns,
                  uint64_t length_ns, uint64_t weight) {
  timeline->interval_ns = timeline->interval_ns ?: NS_PER_MS;
  while (time_ns / timeline->interval_ns >= timeline->max_intervals)
    if (!widen(timeline)) return false;
  uint64_t start_ns = time_ns - MIN(length_ns, time_ns),
           interval = start_ns / timeline->interval_ns;
  for (uint64_t end_ns; (end_ns = (interval + 1) * timeline->interval_ns) < time_ns &&
                        interval + 1 < timeline->max_intervals;
       start_ns = end_ns, interval++) {
    uint64_t part = (__int128)(int64_t)weight * (end_ns - start_ns) / (time_ns - start_ns);
    weight -= part;
    if (part && !add_cell(timeline, (struct timeline_cell){total, interval, 0, part})) return false;
  }
  return add_cell(timeline, (struct timeline_cell){total, interval, samples, weight});
}

void timeline_deinit(struct timeline *timeline) {
  VECTOR_FREE(&timeline->cells);
  VECTOR_FREE(&timeline->newest);
}
