#include "src/report/analysis/unfolding.h"

#include "src/report/text/text.h"

static bool *mark_locations(const struct call_tree *tree, const bool *is_found,
                            const struct profile *profile, const struct view *view) {
  bool *is_marked = calloc(profile->locations.ids.highest + (size_t)1, sizeof *is_marked);
  AUTO_BUFFER struct buffer scratch = {0};
  for (uint32_t id = 1; is_marked && id <= profile->locations.ids.highest; id++) {
    for (size_t i = view_frame_count(view, profile, id); i-- && !is_marked[id];) {
      struct view_frame frame = view_frame_at(profile, id, i, &scratch);
      is_marked[id] = is_found[call_tree_find(tree, view, frame)];
    }
  }
  return is_marked;
}

bool *unfolding_find(const struct profile *profile, const struct view *view, const char *wanted) {
  struct view whole = *view;
  whole.frames = FRAMES_ALL;
  whole.is_flat = true;
  whole.by_line = false;
  struct call_tree tree = {0};
  tree_names names = {0};
  bool is_listed = call_tree_add(&tree, profile, &whole, SIDE_NEW) &&
                   tree_names_init(&names, &tree, USUAL_NAME_BYTES);
  tree.folds_runtimes = view->frames == FRAMES_LANGUAGE;
  AUTO_FREE bool *is_found = is_listed ? calloc(names.count, sizeof *is_found) : NULL;
  if (is_found) tree_names_find(&names, &tree, wanted, is_found);
  bool *is_marked = is_found ? mark_locations(&tree, is_found, profile, &whole) : NULL;
  tree_names_deinit(&names);
  call_tree_deinit(&tree);
  return is_marked;
}
