#include "src/report/analysis/wakers.h"

static bool has_wanted(const struct profile *profile, uint32_t stack, const bool *is_wanted) {
  size_t depth;
  const uint32_t *locations = profile_stack(profile, stack, &depth);
  while (is_wanted && depth && !is_wanted[locations[depth - 1]]) depth--;
  return depth;
}

static uint32_t add_marker(struct profile *profile, const char *name) {
  struct profile_module module = {.path = profile_add_name(profile, "/[tperf]")};
  struct profile_location location = {
      {.module = profile_intern(profile, &profile->modules, &module, sizeof module)},
      .name = profile_add_name(profile, name)};
  uint32_t id = profile_intern(profile, &profile->locations, &location, sizeof location);
  return profile_intern(profile, &profile->stacks, &id, sizeof id);
}

// A marker stays with the thread that waited.
bool wakers_replace_waits(struct profile *profile, struct view *view, const bool *is_wanted) {
  size_t count = profile->wakings.count;
  AUTO_FREE struct profile_total *waits = profile_take_totals(profile);
  for (const struct profile_waking *waking = profile->wakings.items; count--; waking++) {
    const struct profile_total *wait = &waits[waking->key.total - 1];
    if (!view_shows(view, profile, wait) || !has_wanted(profile, wait->key.stack, is_wanted))
      continue;
    struct profile_key key = wait->key;
    key.stack = waking->key.stack ?: add_marker(profile, waker_names[waking->key.kind]);
    key.thread = waking->key.thread ?: key.thread;
    if (!profile->is_out_of_memory)
      profile_add_sample(profile, key, waking->samples, waking->weight);
  }
  free(view->hidden_stacks);
  view->hidden_stacks = NULL;
  view->process = view->thread = NULL;
  view->is_of_wakers = true;
  return !profile->is_out_of_memory;
}
