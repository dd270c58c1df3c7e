// Each sample with its stack, in the order of time and the layout of `perf script`.
#include <inttypes.h>

#include "src/base/clock.h"
#include "src/base/text.h"
#include "src/report/report.h"

struct script {
  const struct profile *profile;
  const struct view *view;
  struct hash_map lines;  // A location's, by its id.
  struct buffer scratch;
};

// An inlined function has a line of its own, at the same address.
static const char *lines_of(struct script *script, uint32_t location) {
  const char *known = hash_map_get(&script->lines, location);
  struct buffer lines = {0};
  for (size_t i = view_frame_count(script->view, script->profile, location); !known && i--;) {
    struct named_frame frame = view_frame_at(script->profile, location, i, &script->scratch);
    bool is_kernel = !strcmp(frame.path, "/kernel");
    AUTO_FREE char *name = text_for_terminal(frame.is_unnamed ? "[unknown]" : frame.function);
    AUTO_FREE char *path =
        text_for_terminal(i           ? "inlined"
                          : is_kernel ? "[kernel.kallsyms]"
                                      : frame.path + (frame.path[0] && frame.path[1] == '['));
    buffer_append_format(&lines, "\t%16" PRIx64 " %s (%s)\n",
                         profile_location(script->profile, location)->place.address, name ?: "",
                         path ?: "");
  }
  if (known || (buffer_append(&lines, "", 1) && hash_map_put(&script->lines, location, lines.data)))
    return known ?: (char *)lines.data;
  buffer_deinit(&lines);
  return NULL;
}

static int compare_times(const void *left, const void *right) {
  return COMPARE(((const struct timed_sample *)left)->time_ns,
                 ((const struct timed_sample *)right)->time_ns);
}

static bool print_sample(struct script *script, const struct timed_sample *sample,
                         view_locations *locations, FILE *out) {
  const struct profile *profile = script->profile;
  const struct profile_task *thread = profile_task(profile, sample->key.thread);
  AUTO_FREE char *name =
      text_for_terminal(view_task_name(profile, sample->key.thread, &script->scratch));
  AUTO_FREE char *event =
      text_for_terminal(profile_text(profile, profile_event(profile, sample->key.event)->name));
  AUTO_FREE char *fields = text_for_terminal(profile_text(profile, sample->fields));
  if (!name || !event || !fields ||
      !view_stack(script->view, profile, sample->key.stack, locations))
    return false;
  fprintf(out, "%s %5d/%-5d [%03u] %5" PRIu64 ".%06" PRIu64 ": %10" PRIu64 " %s: %s\n", name,
          profile_task(profile, thread->process)->id, thread->id, sample->cpu,
          sample->time_ns / NS_PER_S, sample->time_ns % NS_PER_S / 1000, sample->weight, event,
          fields);
  for (size_t i = locations->count; i--;) {
    const char *lines = lines_of(script, locations->items[i]);
    if (!lines) return false;
    fputs(lines, out);
  }
  fputc('\n', out);
  return true;
}

bool write_script(struct report *report, struct error *error) {
  struct profile *profile = report->profiles;
  const struct view *view = report->views;
  FILE *out = report->options.style.out;
  if (view_is_of_heap(view, profile))
    return error_set(
        error, "a heap profile keeps sums, and no single samples; use `tperf report -f folded`");
  struct script script = {profile, .view = view};
  AUTO_VECTOR view_locations locations = {0};
  bool has_memory = true;
  VECTOR_SORT(&profile->timed_samples, compare_times);
  VECTOR_EACH (sample, &profile->timed_samples) {
    if (has_memory && !ferror(out) && sample->key.thread &&
        view_shows(view, profile, &(struct profile_total){.key = sample->key}))
      has_memory = print_sample(&script, sample, &locations, out);
  }
  hash_map_free_all(&script.lines);
  buffer_deinit(&script.scratch);
  return has_memory || error_out_of_memory(error);
}
