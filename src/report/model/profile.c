#include "src/report/model/profile.h"

#include "src/base/macros.h"
#include "src/base/text.h"

void profile_deinit(struct profile *profile) {
  timeline_deinit(&profile->timeline);
  interner_deinit(&profile->strings);
  interner_deinit(&profile->modules);
  interner_deinit(&profile->locations);
  interner_deinit(&profile->stacks);
  interner_deinit(&profile->places);
  interner_deinit(&profile->later_keys);
  VECTOR_FREE(&profile->has_lines);
  VECTOR_FREE(&profile->first_totals);
  VECTOR_FREE(&profile->later_totals);
  hash_map_free_all(&profile->segments);
  hash_map_free_all(&profile->lines);
  VECTOR_FREE(&profile->timed_samples);
  VECTOR_FREE(&profile->totals);
  interner_deinit(&profile->waking_keys);
  VECTOR_FREE(&profile->wakings);
  VECTOR_FREE(&profile->stretches.list);
  VECTOR_FREE(&profile->long_waits.list);
  VECTOR_FREE(&profile->locks);
  interner_deinit(&profile->label_sets);
  hash_map_deinit(&profile->recording_labels);
  VECTOR_FREE(&profile->run_totals);
  VECTOR_FREE(&profile->tasks);
  VECTOR_FREE(&profile->events);
}

static uint32_t checked(struct profile *profile, size_t id) {
  profile->is_out_of_memory |= !id;
  return id;
}

uint32_t profile_intern(struct profile *profile, struct interner *interner, const void *value,
                        size_t size) {
  return checked(profile, interner_keep(interner, value, size));
}

uint32_t profile_add_text(struct profile *profile, struct cursor bytes) {
  if (!bytes.left || !*bytes.at) return 0;
  if (text_is_plain(bytes.at, bytes.left))
    return profile_intern(profile, &profile->strings, bytes.at, bytes.left);
  AUTO_FREE char *raw = strndup((const char *)bytes.at, bytes.left);
  AUTO_FREE char *text = raw ? text_from_bytes(raw) : NULL;
  return checked(profile, text ? interner_keep(&profile->strings, text, strlen(text)) : 0);
}

uint32_t profile_add_name(struct profile *profile, const char *name) {
  return name ? profile_add_text(profile, cursor_over(name, strlen(name))) : 0;
}

uint32_t profile_add_location(struct profile *profile, struct profile_location location) {
  profile->has_language_frames |= role_is_language(location.role);
  profile->has_source_frames |= location.file != 0;
  if (!location.place.module) {
    location.place.module = profile_intern(profile, &profile->modules, &(struct profile_module){0},
                                           sizeof(struct profile_module));
  }
  return location.place.module
             ? profile_intern(profile, &profile->locations, &location, sizeof location)
             : 0;
}

uint32_t profile_add_task(struct profile *profile, struct profile_task task) {
  return checked(profile, VECTOR_PUSH(&profile->tasks, task) ? profile->tasks.count : 0);
}

uint32_t profile_add_event(struct profile *profile, struct profile_event event) {
  event.is_in_last_trace = true;
  for (size_t i = 0; i < profile->events.count; i++) {
    if (profile->events.items[i].name != event.name) continue;
    profile->events.items[i].is_in_last_trace = true;
    return i + 1;
  }
  return checked(profile, VECTOR_PUSH(&profile->events, event) ? profile->events.count : 0);
}

static bool is_total_of(const struct profile *profile, uint32_t id, struct profile_key key) {
  return !memcmp(&profile->totals.items[id - 1].key, &key, sizeof key);
}

// Where the id of the key's total is kept. Null when out of memory.
static uint32_t *place_of_total(struct profile *profile, struct profile_key key) {
  if (!VECTOR_RESERVE(&profile->first_totals, key.stack + (size_t)1)) return NULL;
  uint32_t *first = &profile->first_totals.items[key.stack];
  if (!*first || is_total_of(profile, *first, key)) return first;
  if (!VECTOR_RESERVE(&profile->later_totals, profile->later_keys.count + 2)) return NULL;
  uint32_t id = interner_keep(&profile->later_keys, &key, sizeof key);
  return id ? &profile->later_totals.items[id] : NULL;
}

uint32_t profile_add_sample(struct profile *profile, struct profile_key key, uint64_t samples,
                            uint64_t weight) {
  bool has_room = VECTOR_RESERVE(&profile->totals, profile->totals.count + 1);
  uint32_t *place = has_room && key.event ? place_of_total(profile, key) : NULL;
  if (!place) return checked(profile, 0);
  uint32_t id = *place = *place ?: ++profile->totals.count;
  struct profile_total *total = &profile->totals.items[id - 1];
  total->key = key;
  total->samples += samples;
  total->weight += weight;
  profile_event(profile, key.event)->samples += samples;
  return id;
}

void profile_add_waking(struct profile *profile, struct waking_key key, uint64_t weight) {
  uint32_t id = checked(profile, VECTOR_RESERVE(&profile->wakings, profile->wakings.count + 1))
                    ? profile_intern(profile, &profile->waking_keys, &key, sizeof key)
                    : 0;
  if (!id) return;
  struct profile_waking *waking = &profile->wakings.items[id - 1];
  profile->wakings.count = MAX(profile->wakings.count, id);
  *waking = (struct profile_waking){key, waking->samples + 1, waking->weight + weight};
  profile->has_wakers |= key.kind >= WAKER_THREAD;
}

// What one total loses by rounding goes to the next of its event, so that small counts add up.
void profile_scale(struct profile *profile, double factor, bool scales_samples) {
  for (uint32_t event = 1; event <= profile->events.count; event++) {
    double rest = 0.5;
    VECTOR_EACH (total, &profile->totals) {
      if (total->key.event != event) continue;
      uint64_t *amount = scales_samples ? &total->samples : &total->weight;
      rest += factor * (double)(scales_samples ? total->samples : profile_weight(total));
      *amount = (uint64_t)MIN(rest, 0x1p62);
      rest -= (double)*amount;
    }
  }
  if (scales_samples)
    profile->repeats += (uint64_t)((factor - 1) * (double)(profile->samples + profile->repeats));
}

struct profile_total *profile_take_totals(struct profile *profile) {
  struct profile_total *totals = profile->totals.items;
  memset(&profile->totals, 0, sizeof profile->totals);
  VECTOR_FREE(&profile->first_totals);
  VECTOR_FREE(&profile->later_totals);
  interner_deinit(&profile->later_keys);
  timeline_deinit(&profile->timeline);
  profile->later_keys = (struct interner){0};
  profile->timeline = (struct timeline){0};
  profile->run_totals.count = 0;
  profile->wakings.count = profile->stretches.list.count = profile->long_waits.list.count = 0;
  return totals;
}

uint32_t profile_find_total(const struct profile *profile, struct profile_key key) {
  uint32_t id =
      key.stack < profile->first_totals.capacity ? profile->first_totals.items[key.stack] : 0;
  if (id && !is_total_of(profile, id, key)) {
    uint32_t later = interner_find(&profile->later_keys, &key, sizeof key);
    id = later ? profile->later_totals.items[later] : 0;
  }
  return id;
}

uint64_t profile_weight_at(const struct profile *profile, struct profile_key key) {
  uint32_t id = profile_find_total(profile, key);
  return id ? profile_weight(&profile->totals.items[id - 1]) : 0;
}

void profile_set_lines(struct profile *profile, struct profile_place place,
                       const struct profile_line *lines, size_t count) {
  uint32_t id = count ? profile_intern(profile, &profile->places, &place, sizeof place) : 0;
  if (!id || !checked(profile, VECTOR_RESERVE(&profile->has_lines, place.module + 1))) return;
  profile->has_lines.items[place.module] = true;
  struct profile_lines *copy = malloc(sizeof *copy + count * sizeof *lines);
  free(hash_map_remove(&profile->lines, id));
  if (!checked(profile, copy && hash_map_put(&profile->lines, id, copy))) {
    free(copy);
    return;
  }
  copy->count = count;
  memcpy(copy->items, lines, count * sizeof *lines);
}

const struct profile_lines *profile_lines_at(const struct profile *profile,
                                             struct profile_place place) {
  if (place.module >= profile->has_lines.capacity || !profile->has_lines.items[place.module])
    return NULL;
  return hash_map_get(&profile->lines, interner_find(&profile->places, &place, sizeof place));
}

uint32_t profile_first_sampled_event(const struct profile *profile) {
  for (size_t i = 0; i < profile->events.count; i++) {
    if (profile->events.items[i].samples) return i + 1;
  }
  return 0;
}

uint32_t profile_find_module(const struct profile *profile, const char *name) {
  for (uint32_t id = 1; id <= profile->modules.ids.highest; id++)
    if (!strcmp(text_last_path_part(profile_module_path(profile, id)), name)) return id;
  return 0;
}

struct cursor profile_build_id(const struct profile *profile, uint32_t module) {
  uint32_t id = module ? profile_module(profile, module)->build_id : 0;
  return cursor_over(profile_text(profile, id), id ? interner_get(&profile->strings, id)->size : 0);
}
