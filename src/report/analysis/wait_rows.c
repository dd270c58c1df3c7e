#include "src/report/analysis/wait_rows.h"

struct search {
  struct wait_rows *rows;
  struct places *places;
  struct interner keys;
  struct hash_map
      threads;  // A set of rows with the ids of their threads. Row zero is all idle ones.
  uint32_t *rows_of_totals;
};

static void push_part(struct places *places, row_parts *parts, struct row_part part) {
  places->is_out_of_memory |= !VECTOR_PUSH(parts, part);
}

static bool is_new_thread(struct search *search, uint64_t row, uint32_t thread) {
  uint64_t key =
      row << 32 | (thread ? (uint32_t)profile_task(search->places->profile, thread)->id : 0);
  if (hash_map_get(&search->threads, key)) return false;
  search->places->is_out_of_memory |= !hash_map_put_id(&search->threads, key, 1);
  return true;
}

static struct wait_row_key key_of(struct places *places, struct profile_key total,
                                  const struct place *place) {
  bool is_own_choice = total.reason != REASON_RUN_QUEUE && total.reason != REASON_INTERPRETER_LOCK;
  return (struct wait_row_key){
      *place->frames, is_own_choice ? place->call : 0, total.reason, total.is_task,
      is_own_choice && !total.is_task && places_is_in_task(places, total.stack)};
}

static uint32_t add_total(struct search *search, const struct profile_total *total) {
  struct wait_rows *rows = search->rows;
  struct place place =
      places_find(search->places, total->key.stack, PLACE_OF_WAIT, MAX_PLACE_FRAMES);
  struct wait_row_key key = key_of(search->places, total->key, &place);
  // A line is one place, also where a runtime waits there in two ways.
  struct wait_row_key shared = key;
  if (key.frame.line) shared.call = 0;
  uint32_t id = VECTOR_RESERVE(&rows->list, rows->list.count + 1)
                    ? interner_keep(&search->keys, &shared, sizeof shared)
                    : 0;
  search->places->is_out_of_memory |= !id;
  if (!id) return 0;
  struct wait_row *row = &rows->list.items[id - 1];
  rows->list.count = MAX(rows->list.count, id);
  if (total->weight > row->heaviest_total) row->key = key;
  row->heaviest_total = MAX(row->heaviest_total, total->weight);
  row->is_users =
      place.owner == OWNER_USER && !strstr(places_text(search->places, key.frame.function), "+0x");
  row->weight += total->weight;
  row->count += total->samples - total->continued + total->unseen_waits;
  row->has_uncounted |= total->has_uncounted;
  row->shared_samples += total->shared_samples;
  row->doubtful_samples += total->doubtful_samples;
  if (total->longest > row->longest) row->is_longest_estimate = total->is_longest_estimate;
  row->longest = MAX(row->longest, total->longest);
  row->thread = total->key.thread;
  row->thread_count += is_new_thread(search, id, total->key.thread);
  if (key.reason == REASON_IDLE && !key.is_task)
    rows->idle_threads += is_new_thread(search, 0, total->key.thread);
  struct row_part caller = {.weight = total->weight};
  memcpy(caller.frames, place.frames + 1, sizeof caller.frames);
  push_part(search->places, &row->callers, caller);
  return id;
}

static void add_waking(struct search *search, const struct profile_waking *waking) {
  uint32_t id = search->rows_of_totals[waking->key.total];
  if (!id || waking->key.kind == WAKER_UNSEEN) return;
  struct row_part waker = {.waker = waking->key.kind, waking->weight};
  if (waking->key.stack)
    *waker.frames = *places_find(search->places, waking->key.stack, PLACE_OF_WAIT, 1).frames;
  push_part(search->places, &search->rows->list.items[id - 1].wakers, waker);
}

static int compare_parts(const void *left, const void *right) {
  return memcmp(left, right, offsetof(struct row_part, weight));
}

static int compare_heaviest_parts(const void *left, const void *right) {
  return COMPARE(((const struct row_part *)right)->weight, ((const struct row_part *)left)->weight)
             ?: compare_parts(left, right);
}

static void merge_parts(row_parts *parts) {
  size_t count = 0;
  VECTOR_SORT(parts, compare_parts);
  VECTOR_EACH (part, parts) {
    if (count && !compare_parts(part, &parts->items[count - 1])) {
      parts->items[count - 1].weight += part->weight;
    } else {
      parts->items[count++] = *part;
    }
  }
  parts->count = count;
  VECTOR_SORT(parts, compare_heaviest_parts);
}

static bool differ_at(const row_parts *callers, size_t depth) {
  VECTOR_EACH (caller, callers)
    if (!place_frames_equal(caller->frames[depth], callers->items->frames[depth])) return true;
  return false;
}

static void merge_callers(row_parts *callers) {
  size_t depth = 0, most = COUNT_OF(callers->items->frames);
  while (depth < most && !differ_at(callers, depth)) depth++;
  VECTOR_EACH (caller, callers)
    for (size_t i = depth < most ? depth + 1 : 1; i < most; i++)
      caller->frames[i] = (struct place_frame){0};
  merge_parts(callers);
}

// Whoever runs the language's code has the lock, or is in a call that has given it up.
static struct place_frame find_likely_holder(struct places *places) {
  const struct profile *profile = places->profile;
  AUTO_VECTOR row_parts running = {0};
  struct hash_map waiting = {0};  // A set of processes.
  VECTOR_EACH (total, &profile->totals) {
    if (total->key.reason == REASON_INTERPRETER_LOCK && total->key.thread)
      hash_map_put_id(&waiting, profile_task(profile, total->key.thread)->process, 1);
  }
  VECTOR_EACH (total, &profile->totals) {
    if (total->key.reason || !total->key.thread ||
        !hash_map_get(&waiting, profile_task(profile, total->key.thread)->process))
      continue;
    struct place place = places_find(places, total->key.stack, PLACE_OF_WORK, 1);
    place.frames->line = 0;
    push_part(places, &running, (struct row_part){{*place.frames}, .weight = total->weight});
  }
  hash_map_deinit(&waiting);
  merge_parts(&running);
  return running.count ? *running.items->frames : (struct place_frame){0};
}

static int compare_heaviest_first(const void *left, const void *right) {
  const struct wait_row *a = left, *b = right;
  return COMPARE(b->weight, a->weight) ?: memcmp(&a->key, &b->key, sizeof a->key);
}

void wait_rows_find(struct wait_rows *rows, struct places *places) {
  const struct profile *profile = places->profile;
  AUTO_FREE uint32_t *ids = calloc(profile->totals.count + 1, sizeof *ids);
  struct search search = {rows, places, .rows_of_totals = ids};
  places->is_out_of_memory |= !ids;
  if (!ids) return;
  VECTOR_EACH (total, &profile->totals) {
    if (!view_shows(places->view, profile, total) || !total->weight) continue;
    rows->weights[total->key.is_task][total->key.reason] += total->weight;
    if (total->key.reason) ids[total - profile->totals.items + 1] = add_total(&search, total);
  }
  VECTOR_EACH (waking, &profile->wakings) add_waking(&search, waking);
  VECTOR_EACH (row, &rows->list) {
    merge_callers(&row->callers);
    merge_parts(&row->wakers);
  }
  VECTOR_SORT(&rows->list, compare_heaviest_first);
  if (rows->weights[0][REASON_INTERPRETER_LOCK] && !profile->has_wakers)
    rows->likely_holder = find_likely_holder(places);
  interner_deinit(&search.keys);
  hash_map_deinit(&search.threads);
}

void wait_rows_deinit(struct wait_rows *rows) {
  VECTOR_EACH (row, &rows->list) {
    VECTOR_FREE(&row->callers);
    VECTOR_FREE(&row->wakers);
  }
  VECTOR_FREE(&rows->list);
}

bool wait_row_has_true_count(const struct wait_row *row) {
  enum { FEW_CHANGES = 2, SAMPLES_PER_CHANGE = 30 };
  return !row->has_uncounted && row->doubtful_samples * 2 <= row->shared_samples &&
         row->doubtful_samples <= FEW_CHANGES + row->shared_samples / SAMPLES_PER_CHANGE;
}
