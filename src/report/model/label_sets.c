#include "src/report/model/label_sets.h"

const struct label *label_set_items(const struct profile *profile, uint32_t set, size_t *count) {
  const struct interned *items = set ? interner_get(&profile->label_sets, set) : NULL;
  *count = items ? items->size / sizeof(struct label) : 0;
  return items ? (const struct label *)items->bytes : NULL;
}

static int compare_keys(const void *left, const void *right) {
  return COMPARE(((const struct label *)left)->key, ((const struct label *)right)->key);
}

uint32_t label_set_with(struct profile *profile, uint32_t set, struct label label) {
  struct label kept[MAX_LABELS_IN_SET];
  size_t count, kept_count = 0;
  const struct label *items = label_set_items(profile, set, &count);
  for (size_t i = 0; i < count; i++)
    if (items[i].key != label.key) kept[kept_count++] = items[i];
  if (label.key && label.value && kept_count < MAX_LABELS_IN_SET) kept[kept_count++] = label;
  qsort(kept, kept_count, sizeof *kept, compare_keys);
  return kept_count ? profile_intern(profile, &profile->label_sets, kept, kept_count * sizeof *kept)
                    : 0;
}

const char *label_set_value(const struct profile *profile, uint32_t set, const char *key) {
  size_t count;
  const struct label *items = label_set_items(profile, set, &count);
  for (size_t i = 0; i < count; i++)
    if (!strcmp(profile_text(profile, items[i].key), key))
      return profile_text(profile, items[i].value);
  return "";
}

void label_set_note_recording(struct profile *profile, uint32_t set) {
  profile->is_out_of_memory |= set && !hash_map_put_id(&profile->recording_labels, set, set);
}

static int compare_texts(const void *left, const void *right, void *profile) {
  const struct label *a = left, *b = right;
  return strcmp(profile_text(profile, a->key), profile_text(profile, b->key))
             ?: strverscmp(profile_text(profile, a->value), profile_text(profile, b->value));
}

bool label_sets_list(const struct profile *profile, label_list *list) {
  for (uint32_t set = 1; set <= profile->label_sets.ids.highest; set++) {
    size_t count;
    const struct label *items = label_set_items(profile, set, &count);
    for (size_t i = 0; i < count && hash_map_get(&profile->recording_labels, set); i++)
      if (!VECTOR_PUSH(list, items[i])) return false;
  }
  if (list->count)
    qsort_r(list->items, list->count, sizeof *list->items, compare_texts, (void *)profile);
  size_t kept = 0;
  VECTOR_EACH (label, list)
    if (!kept || memcmp(label, &list->items[kept - 1], sizeof *label) != 0)
      list->items[kept++] = *label;
  list->count = kept;
  return true;
}
