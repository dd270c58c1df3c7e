#include "src/report/import/importer.h"

#include "src/base/text.h"

void importer_deinit(struct importer *importer) {
  VECTOR_FREE(&importer->stack);
  VECTOR_FREE(&importer->tasks);
  interner_deinit(&importer->task_keys);
  buffer_deinit(&importer->scratch);
}

bool importer_push(struct importer *importer, uint32_t location) {
  if (importer->stack.count == MAX_IMPORTED_DEPTH)
    return error_set(importer->error,
                     "%s has a stack of over %d frames; have its profiler keep fewer",
                     importer->input->name, MAX_IMPORTED_DEPTH);
  return (location && VECTOR_PUSH(&importer->stack, location)) ||
         error_out_of_memory(importer->error);
}

static uint32_t unknown(struct profile *profile) { return profile_add_name(profile, "[unknown]"); }

bool importer_take_stack(struct importer *importer, bool is_innermost_first, uint32_t *stack) {
  struct profile *profile = importer->profile;
  if (!importer->stack.count &&
      !importer_push(importer, profile_add_location(
                                   profile, (struct profile_location){.name = unknown(profile)})))
    return false;
  uint32_t *locations = importer->stack.items;
  size_t depth = importer->stack.count, known = profile->stacks.count;
  for (size_t i = 0; is_innermost_first && i < depth / 2; i++) {
    uint32_t inner = locations[i];
    locations[i] = locations[depth - 1 - i];
    locations[depth - 1 - i] = inner;
  }
  importer->stack.count = 0;
  *stack = profile_intern(profile, &profile->stacks, locations, depth * sizeof *locations);
  importer->frame_count += profile->stacks.count > known ? depth : 0;
  if (importer->frame_count > MAX_IMPORTED_FRAMES)
    return error_set(importer->error,
                     "the stacks of %s have over %d frames in all; give a part of it",
                     importer->input->name, MAX_IMPORTED_FRAMES);
  return !profile->is_out_of_memory || error_out_of_memory(importer->error);
}

uint32_t importer_module(struct importer *importer, const char *path, uint32_t build_id) {
  struct profile *profile = importer->profile;
  if (text_starts_with(path, "[kernel")) path = "/kernel";
  if (*path && *path != '/') path = buffer_format(&importer->scratch, "/%s", path);
  struct profile_module module = {profile_add_name(profile, path), build_id};
  return profile_intern(profile, &profile->modules, &module, sizeof module);
}

static uint32_t find_task(struct importer *importer, struct profile_task task) {
  struct profile *profile = importer->profile;
  task.name = task.name ?: unknown(profile);
  uint32_t key = profile_intern(profile, &importer->task_keys, &task, sizeof task);
  profile->is_out_of_memory |= !VECTOR_RESERVE(&importer->tasks, key + (size_t)1);
  if (profile->is_out_of_memory) return 0;
  uint32_t *id = &importer->tasks.items[key];
  return *id = *id ?: profile_add_task(profile, task);
}

uint32_t importer_thread(struct importer *importer, struct profile_task process,
                         struct profile_task thread) {
  if (!importer->reader->options.by_thread) return 0;
  thread.process = find_task(importer, process);
  return thread.process ? find_task(importer, thread) : 0;
}

uint32_t importer_event(struct importer *importer, struct profile_event event) {
  const char *wanted = importer->reader->options.event;
  uint32_t id = profile_add_event(importer->profile, event);
  return !wanted || !strcmp(wanted, profile_text(importer->profile, event.name)) ? id : 0;
}
