#include "src/report/analysis/tree_names.h"

#include <fnmatch.h>

#include "src/base/spelling.h"
#include "src/base/text.h"
#include "src/profiling/frames/frame_kinds.h"
#include "src/profiling/frames/short_name.h"

enum name_match { MATCH_NONE, MATCH_GLOB, MATCH_LAST_PART, MATCH_BASE, MATCH_WHOLE };

void tree_names_deinit(tree_names *names) {
  VECTOR_EACH (name, names) free(*name);
  VECTOR_FREE(names);
}

static uint64_t key_of(const char *name, const struct call_function *function) {
  return hash_bytes(name, strlen(name)) + function->module;
}

// Returns the key's new count, or zero when out of memory.
static uint32_t count_one(struct hash_map *counts, uint64_t key) {
  uint32_t count = hash_map_get_id(counts, key) + 1;
  return hash_map_put_id(counts, key, count) ? count : 0;
}

// Names that look alike get more detail, and if that does not help, a number.
bool tree_names_init(tree_names *names, const struct call_tree *tree, size_t max_bytes,
                     double least_percent) {
  struct hash_map counts = {0}, numbers = {0};
  AUTO_BUFFER struct buffer text = {0};
  AUTO_FREE bool *is_light = calloc(tree->names.ids.highest + (size_t)1, sizeof *is_light);
  bool is_done = is_light && VECTOR_RESERVE(names, tree->names.ids.highest + (size_t)1);
  VECTOR_EACH (sum, &tree->sums) {
    if (is_done)
      is_light[sum->function] = call_tree_larger_percent(tree, sum->total) < least_percent;
  }
  names->count = is_done ? tree->names.ids.highest + (size_t)1 : 0;
  for (int round = NAME_SHORT; is_done && round <= NAME_ARGUMENTS + 1; round++) {
    bool is_last = round > NAME_ARGUMENTS;
    for (uint32_t id = 1; is_done && id < names->count; id++) {
      const struct call_function *function = &tree->functions.items[id];
      if (!function->is_known || function->base || is_light[id] ||
          (names->items[id] && hash_map_get_id(&counts, key_of(names->items[id], function)) < 2))
        continue;
      enum name_detail detail = function->is_label ? NAME_WHOLE : is_last ? NAME_SHORT : round;
      const char *name =
          short_name_for_terminal(call_tree_name(tree, id), detail, max_bytes, &text);
      uint32_t number = is_last ? count_one(&numbers, key_of(name, function)) : 0;
      if (number) name = buffer_append_format(&text, " #%u", number);
      free(names->items[id]);
      is_done = (names->items[id] = strdup(name)) && !text.failed && (number || !is_last);
    }
    hash_map_deinit(&counts);
    for (uint32_t id = 1; is_done && id < names->count; id++)
      is_done = !names->items[id] ||
                count_one(&counts, key_of(names->items[id], &tree->functions.items[id]));
  }
  hash_map_deinit(&counts);
  hash_map_deinit(&numbers);
  return is_done;
}

// With --lines, a function's source line follows its name after two spaces.
static bool equals_without_line(const char *name, const char *wanted) {
  return text_starts_with(name, wanted) &&
         (!name[strlen(wanted)] || text_starts_with(name + strlen(wanted), "  "));
}

static enum name_match match(const char *name, const char *shown, const char *wanted,
                             struct buffer *scratch) {
  if (equals_without_line(name, wanted) || equals_without_line(shown, wanted)) return MATCH_WHOLE;
  const char *base = short_name(name, NAME_BASE, scratch);
  size_t length = strlen(base), wanted_length = strlen(wanted);
  if (!strcmp(base, wanted) || (text_starts_with(name, wanted) && name[wanted_length] == '('))
    return MATCH_BASE;
  if (length > wanted_length && !strcmp(base + length - wanted_length, wanted) &&
      strchr(":.", base[length - wanted_length - 1]))
    return MATCH_LAST_PART;
  return !fnmatch(wanted, base, 0) || !fnmatch(wanted, name, 0) ? MATCH_GLOB : MATCH_NONE;
}

static enum name_match find_best(const tree_names *names, const struct call_tree *tree,
                                 const char *wanted, bool takes_runtimes, bool *is_found) {
  AUTO_BUFFER struct buffer scratch = {0}, plain = {0};
  const char *alias = frame_plain_name(wanted, "libc.so.6", &plain);
  enum name_match best = MATCH_NONE;
  for (uint32_t id = 1; id < names->count; id++) {
    const char *name = call_tree_name(tree, id);
    enum name_match found =
        !names->items[id] || (!takes_runtimes && tree->functions.items[id].is_runtime) ? MATCH_NONE
        : equals_without_line(name, alias)                                             ? MATCH_WHOLE
                                           : match(name, names->items[id], wanted, &scratch);
    if (found > best) memset(is_found, 0, id);
    best = MAX(best, found);
    is_found[id] = found && found == best;
  }
  return best;
}

// A script's main is not its interpreter's.
static enum name_match find(const tree_names *names, const struct call_tree *tree,
                            const char *wanted, bool *is_found) {
  enum name_match best =
      tree->folds_runtimes ? find_best(names, tree, wanted, false, is_found) : MATCH_NONE;
  for (uint32_t id = 1; best > MATCH_GLOB && id < names->count; id++)
    if (is_found[id] && tree->functions.items[id].is_language) return best;
  return find_best(names, tree, wanted, true, is_found);
}

bool *tree_names_find(const tree_names *names, const struct call_tree *tree, const char *wanted,
                      struct error *error) {
  bool *is_found = calloc(names->count, sizeof *is_found);
  if (!is_found) error_out_of_memory(error);
  if (!is_found || find(names, tree, wanted, is_found)) return is_found;
  struct spelling spelling = {.word = wanted};
  VECTOR_EACH (name, names)
    if (*name) spelling_offer(&spelling, *name);
  error_set(error, "no stack has the function '%.200s'%s", wanted,
            spelling_hint(&spelling, "", "; `tperf report -n 0` lists them"));
  free(is_found);
  return NULL;
}

bool tree_names_are_one(const struct call_tree *tree, const bool *is_found) {
  const char *first = NULL;
  for (uint32_t id = 1; id <= tree->names.ids.highest; id++) {
    if (!is_found[id]) continue;
    first = first ?: call_tree_name(tree, id);
    if (strcmp(first, call_tree_name(tree, id)) != 0) return false;
  }
  return true;
}

bool *tree_names_find_locations(const struct profile *profile, const struct view *view,
                                const char *wanted) {
  struct view whole = *view;
  whole.frames = FRAMES_ALL;
  whole.is_flat = true;
  whole.by_line = false;
  AUTO_CALL_TREE struct call_tree tree = {0};
  AUTO_BUFFER struct buffer scratch = {0};
  tree_names names = {0};
  bool is_listed = call_tree_add(&tree, profile, &whole, SIDE_NEW) &&
                   tree_names_init(&names, &tree, USUAL_NAME_BYTES, 0);
  tree.folds_runtimes = view->frames == FRAMES_LANGUAGE;
  AUTO_FREE bool *is_found = is_listed ? calloc(names.count, sizeof *is_found) : NULL;
  if (is_found) find(&names, &tree, wanted, is_found);
  tree_names_deinit(&names);
  bool *is_marked =
      is_found ? calloc(profile->locations.ids.highest + (size_t)1, sizeof *is_marked) : NULL;
  for (uint32_t id = 1; is_marked && id <= profile->locations.ids.highest; id++) {
    for (size_t i = view_frame_count(&whole, profile, id); i-- && !is_marked[id];)
      is_marked[id] =
          is_found[call_tree_find(&tree, &whole, view_frame_at(profile, id, i, &scratch))];
  }
  return is_marked;
}
