#include "src/report/analysis/growth.h"

static bool has_wanted(const struct profile *profile, uint32_t stack, const bool *is_wanted) {
  size_t depth;
  for (const uint32_t *location = profile_stack(profile, stack, &depth); depth--; location++)
    if (is_wanted[*location]) return true;
  return false;
}

bool growth_find(struct growth *growth, const struct causes *causes, const struct profile *profile,
                 uint64_t step_ns, const bool *is_wanted) {
  const struct timeline *timeline = &profile->timeline;
  *growth = (struct growth){step_ns, profile->duration_ns / step_ns + 1,
                            .cause_count = causes->list.count};
  growth->changes = calloc(growth->step_count * growth->cause_count + 1, sizeof *growth->changes);
  AUTO_FREE size_t *indexes = calloc(causes->list.count + 1, sizeof *indexes);  // By id.
  if (!growth->changes || !indexes) return false;
  VECTOR_EACH (cause, &causes->list) indexes[cause->id] = cause - causes->list.items;
  VECTOR_EACH (cell, &timeline->cells) {
    uint32_t id = cell->total < causes->ids.capacity ? causes->ids.items[cell->total] : 0;
    if (!id || (is_wanted &&
                !has_wanted(profile, profile->totals.items[cell->total - 1].key.stack, is_wanted)))
      continue;
    size_t step = MIN(cell->interval * timeline->interval_ns / step_ns, growth->step_count - 1);
    growth->changes[indexes[id] * growth->step_count + step] += (int64_t)cell->weight;
  }
  return true;
}

void growth_deinit(struct growth *growth) { free(growth->changes); }

static double sum_of(const int64_t *changes, size_t count) {
  double sum = 0;
  while (count--) sum += (double)changes[count];
  return sum;
}

// A leak may follow a start that takes more, so only the second half decides. Each of its three
// parts must have at least a third of its share. The last step is only partly in the profile.
struct growth_trend growth_judge(const int64_t *changes, size_t count, uint64_t step_ns) {
  enum { PARTS = 3, LEAST_STEPS = 2 * PARTS + 1 };
  double whole = sum_of(changes, count), so_far = 0;
  if (count < LEAST_STEPS || whole <= 0) return (struct growth_trend){0};
  size_t part = (count - 1) / 2 / PARTS, first = count - 1 - PARTS * part, settled = 0;
  double late = sum_of(changes + first, PARTS * part);
  bool is_steady = late > whole / 10;
  for (size_t i = 0; i < PARTS; i++)
    is_steady &= sum_of(changes + first + i * part, part) > late / PARTS / 3;
  if (is_steady)
    return (struct growth_trend){TREND_STEADY,
                                 .per_second = late * 1e9 / (double)(PARTS * part * step_ns)};
  while (settled < count && so_far < 0.9 * whole) so_far += (double)changes[settled++];
  return (struct growth_trend){settled <= count * 2 / 3 ? TREND_FILLED_ONCE : TREND_UNEVEN,
                               .settled_ns = settled * step_ns};
}
