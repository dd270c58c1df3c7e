#include "src/report/model/view.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/model/command_line.h"
#include "src/report/model/label_sets.h"

const char *const view_frames_names[] = {"language", "all", "native", NULL};

static bool matches(const char *pattern, const struct profile *profile,
                    const struct profile_task *task) {
  uint64_t id;
  const char *name = profile_text(profile, task->name);
  if (!pattern) return true;
  if (text_to_number(pattern, &id)) return id == (uint64_t)task->id;
  return !strcmp(pattern, name) || !fnmatch(pattern, name, 0) ||
         !fnmatch(pattern, command_line_program(name), 0);
}

static bool has_labels(const struct view *view, const struct profile *profile, uint32_t set) {
  for (size_t i = 0; i < MAX_LABEL_FILTERS && view->labels[i].key; i++) {
    struct label_filter filter = view->labels[i];
    const char *value = label_set_value(profile, set, filter.key);
    bool is_short_id = !strcmp(filter.key, CONTAINER_LABEL) && strlen(value) > SHORT_ID_DIGITS &&
                       strlen(filter.glob) >= SHORT_ID_DIGITS &&
                       text_starts_with(value, filter.glob);
    if (!is_short_id && strcmp(filter.glob, value) != 0 &&
        (!*value || fnmatch(filter.glob, value, 0)))
      return false;
  }
  return true;
}

bool view_shows(const struct view *view, const struct profile *profile,
                const struct profile_total *total) {
  if (view->event && view->event != total->key.event) return false;
  if (!view->event && profile_event(profile, total->key.event)->is_heap) return false;
  if ((view->hides_tasks && total->key.is_task) || view->hidden_reasons >> total->key.reason & 1)
    return false;
  if (view->hidden_stacks && view->hidden_stacks[total->key.stack]) return false;
  if (!total->key.thread) return true;
  const struct profile_task *thread = profile_task(profile, total->key.thread);
  const struct profile_task *process = profile_task(profile, thread->process);
  return matches(view->thread, profile, thread) && matches(view->process, profile, process) &&
         has_labels(view, profile, process->labels);
}

uint64_t view_total_weight(const struct view *view, const struct profile *profile) {
  uint64_t weight = 0;
  VECTOR_EACH (total, &profile->totals) {
    if (view_shows(view, profile, total)) weight += view_weight(view, total);
  }
  return weight;
}

uint64_t view_hidden_weight(const struct view *view, const struct profile *profile) {
  if (!view->hidden_stacks) return 0;
  struct view whole = *view;
  whole.hidden_stacks = NULL;
  return view_total_weight(&whole, profile) - view_total_weight(view, profile);
}

static bool is_subject_in_fold(const struct view *view, const struct profile *profile,
                               uint32_t location) {
  return view->unfolded[location] && profile_location(profile, location)->role == ROLE_RUNTIME;
}

// Without its neighbours, a runtime's function would have the time of its callees as its own.
static bool is_unfolded(const struct view *view, const struct profile *profile,
                        const uint32_t *stack, size_t depth, size_t index) {
  return view->unfolded[stack[index]] ||
         (index && is_subject_in_fold(view, profile, stack[index - 1])) ||
         (index + 1 < depth && is_subject_in_fold(view, profile, stack[index + 1]));
}

bool view_stack(const struct view *view, const struct profile *profile, uint32_t stack,
                view_locations *locations) {
  size_t depth;
  const uint32_t *all = profile_stack(profile, stack, &depth);
  if (!VECTOR_RESERVE(locations, depth)) return false;
  bool has_language = false;
  for (size_t i = 0;
       i < depth && profile->has_language_frames && view->frames != FRAMES_ALL && !has_language;
       i++)
    has_language = role_is_language(profile_location(profile, all[i])->role);
  locations->count = has_language ? 0 : depth;
  if (!has_language && depth) memcpy(locations->items, all, depth * sizeof *all);
  for (size_t i = 0; has_language && i < depth; i++) {
    enum frame_role role = profile_location(profile, all[i])->role;
    if ((view->frames == FRAMES_NATIVE ? !role_is_language(role) : role != ROLE_RUNTIME) ||
        (view->unfolded && is_unfolded(view, profile, all, depth, i)))
      locations->items[locations->count++] = all[i];
  }
  return true;
}

size_t view_frame_count(const struct view *view, const struct profile *profile, uint32_t location) {
  const struct profile_lines *lines =
      profile_lines_at(profile, profile_location(profile, location)->place);
  return lines && !view->hides_inlined ? lines->count : 1;
}

// Where the function starts, if that is known, of a location with no name.
static uint64_t start_of(const struct profile_location *location) {
  uint64_t offset = location->function_offset_plus_one;
  return location->place.address - (offset ? offset - 1 : 0);
}

uint64_t view_location_key(const struct profile *profile, uint32_t id) {
  const struct profile_location *location = profile_location(profile, id);
  uint64_t function = location->name ?: start_of(location), module = location->place.module;
  if (location->file || location->line || function >> 32 || location->role >> 7 || module >> 24 ||
      profile_lines_at(profile, location->place))
    return 0;
  return (module << 8 | location->role << 1 | !location->name) << 32 | function;
}

struct named_frame view_frame_at(const struct profile *profile, uint32_t id, size_t index,
                                 struct buffer *scratch) {
  const struct profile_location *location = profile_location(profile, id);
  const struct profile_lines *lines = profile_lines_at(profile, location->place);
  struct profile_line line =
      lines ? lines->items[lines->count - 1 - index]
            : (struct profile_line){0, location->file, .number = location->line};
  const char *path = profile_module_path(profile, location->place.module);
  struct named_frame frame = {profile_text(profile, line.function
                                                        ?: index ? 0
                                                                 : location->name),
                              profile_text(profile, line.file),
                              line.number,
                              text_last_path_part(path),
                              false,
                              path,
                              role_is_language(location->role),
                              location->role == ROLE_RUNTIME};
  if (*frame.function) return frame;
  frame.is_unnamed = true;
  // The addresses of generated code and of the kernel say nothing about their functions.
  frame.function = !strcmp(path, "/[jit]") ? "[jit]"
                   : !strcmp(path, "/kernel")
                       ? "[kernel]"
                       : buffer_format(scratch, "%s+0x%" PRIx64, frame.module, start_of(location));
  return frame;
}

void view_walk_start(struct view_walk *walk, uint32_t stack) {
  if (!stack || !view_stack(walk->view, walk->profile, stack, &walk->locations))
    walk->locations.count = 0;
  walk->inline_depth = 0;
}

bool view_walk_next(void *untyped, struct named_frame *frame) {
  struct view_walk *walk = untyped;
  if (!walk->inline_depth) {
    if (!walk->locations.count) return false;
    walk->inline_depth =
        view_frame_count(walk->view, walk->profile, walk->locations.items[--walk->locations.count]);
  }
  *frame = view_frame_at(walk->profile, walk->locations.items[walk->locations.count],
                         --walk->inline_depth, &walk->scratch);
  return true;
}

void view_walk_deinit(struct view_walk *walk) {
  VECTOR_FREE(&walk->locations);
  buffer_deinit(&walk->scratch);
}

struct wait_signs view_find_signs(const struct profile *profile, uint32_t stack, bool is_task) {
  AUTO_VIEW_WALK struct view_walk walk = {profile, .view = &(struct view){.frames = FRAMES_ALL}};
  view_walk_start(&walk, stack);
  return wait_signs_find(view_walk_next, &walk, is_task);
}

const char *view_task_name(const struct profile *profile, uint32_t id, struct buffer *scratch) {
  const struct profile_task *task = profile_task(profile, id);
  const char *name = profile_text(profile, task->name);
  if (!*name)
    return buffer_format(scratch, "[%s %d]", task->process ? "thread" : "process", task->id);
  return task->process ? name : command_line_program(name);
}

static bool stands_for_tasks(const struct profile *profile, uint32_t id) {
  return id == profile_task(profile, profile_task(profile, id)->process ?: id)->tasks;
}

const char *view_task_label(const struct profile *profile, uint32_t id, struct buffer *scratch) {
  const struct profile_task *task = profile_task(profile, id);
  const char *name = view_task_name(profile, id, scratch);
  if (!task->name || stands_for_tasks(profile, id)) return name;
  buffer_format(scratch, "%s [%d]", name, task->id);
  command_line_append_arguments(scratch, profile_text(profile, task->command));
  return buffer_append(scratch, "", 1) ? (const char *)scratch->data : name;
}

const char *view_task_title(const struct profile *profile, uint32_t id, struct buffer *scratch) {
  const struct profile_task *task = profile_task(profile, id);
  const char *label = view_task_label(profile, id, scratch);
  if (!task->process || !task->name || profile_task(profile, task->process)->id != task->id)
    return label;
  return buffer_format(scratch, "%s [%d] (main)", profile_text(profile, task->name), task->id);
}

const char *view_label_value(const struct view *view, const struct profile *profile,
                             uint32_t process, struct buffer *scratch) {
  const char *value =
      label_set_value(profile, profile_task(profile, process)->labels, view->label_key);
  if (!*value) return buffer_format(scratch, "[no %s]", view->label_key);
  return strcmp(view->label_key, CONTAINER_LABEL) ? value : label_short_container(value, scratch);
}
