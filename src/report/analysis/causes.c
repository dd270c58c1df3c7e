#include "src/report/analysis/causes.h"

enum { ALLOCATION_FRAMES = 3 };

static void add_total(struct causes *causes, struct places *places, enum place_kind kind,
                      const struct profile_total *total) {
  bool is_of_heap = kind == PLACE_OF_ALLOCATION;
  struct place place =
      places_find(places, total->key.stack, kind, is_of_heap ? ALLOCATION_FRAMES : 1);
  if (!place.frames->function) return;
  if (is_of_heap) place.call = 0;
  size_t total_id = total - places->profile->totals.items + 1;
  uint32_t id = VECTOR_RESERVE(&causes->list, causes->list.count + 1) &&
                        VECTOR_RESERVE(&causes->ids, total_id + 1)
                    ? interner_keep(&causes->keys, &place, sizeof place)
                    : 0;
  places->is_out_of_memory |= !id;
  if (!id) return;
  struct cause *cause = &causes->list.items[id - 1];
  causes->list.count = MAX(causes->list.count, id);
  cause->place = place;
  cause->id = causes->ids.items[total_id] = id;
  cause->weight += view_weight(places->view, total);
  causes->weight += view_weight(places->view, total);
  for (int measure = 0; is_of_heap && measure < HEAP_MEASURE_COUNT; measure++) {
    struct profile_key other = total->key;
    other.event = places->profile->heap_events[measure];
    cause->heap[measure] += profile_weight_at(places->profile, other);
  }
}

static int compare_heaviest_first(const void *left, const void *right) {
  const struct cause *a = left, *b = right;
  return COMPARE(b->weight, a->weight) ?: memcmp(&a->place, &b->place, sizeof a->place);
}

void causes_find(struct causes *causes, struct places *places, enum place_kind kind) {
  // What was freed by the end has been a part of its place's growth.
  bool needs_freed = kind == PLACE_OF_ALLOCATION && places->profile->timeline.cells.count;
  VECTOR_EACH (total, &places->profile->totals) {
    if (!total->key.reason && view_shows(places->view, places->profile, total) &&
        (view_weight(places->view, total) || needs_freed))
      add_total(causes, places, kind, total);
  }
  VECTOR_SORT(&causes->list, compare_heaviest_first);
}

void causes_deinit(struct causes *causes) {
  interner_deinit(&causes->keys);
  VECTOR_FREE(&causes->list);
  VECTOR_FREE(&causes->ids);
}
