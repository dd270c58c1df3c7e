#include "src/report/report.h"

#include <inttypes.h>

#include "src/base/log.h"
#include "src/report/analysis/tree_names.h"
#include "src/report/analysis/wakers.h"

static const char *list_events(const struct profile *profile, struct buffer *list) {
  VECTOR_EACH (event, &profile->events)
    buffer_append_format(list, list->size ? ", %s" : "%s", profile_text(profile, event->name));
  return list->size ? (const char *)list->data : "";
}

static uint32_t find_event(const struct profile *profile, const char *name) {
  for (size_t i = 0; i < profile->events.count; i++) {
    if (!strcmp(name, profile_text(profile, profile->events.items[i].name))) return i + 1;
  }
  return 0;
}

static const char *event_name(const struct profile *profile, uint32_t event) {
  return event ? profile_text(profile, profile_event(profile, event)->name) : NULL;
}

// Folded stacks have no count beside their samples, nor had Perfetto's first producers.
static bool lacks_counts(const struct profile *profile, uint32_t event) {
  VECTOR_EACH (total, &profile->totals)
    if (total->key.event == event && total->weight) return false;
  const struct profile_event *counted = profile_event(profile, event);
  return counted->samples && !counted->has_waits && !counted->is_heap;
}

// Samples of several events can be counted together, but their weights cannot be added.
// The old side takes the event and the weight of the new.
static bool choose_event(struct report *report, enum side side, const char *path,
                         struct error *error) {
  const struct report_options *options = &report->options;
  const struct profile *profile = &report->profiles[side];
  struct view *view = &report->views[side];
  const char *wanted =
      event_name(report->profiles, side ? report->views->event : 0) ?: options->reading.event;
  AUTO_BUFFER struct buffer list = {0};
  *view = options->view;
  view->event = wanted ? find_event(profile, wanted) : profile_first_sampled_event(profile) ?: profile->events.count > 0;
  if (!profile->events.count)
    return error_set(error,
                     "%s has no linux.perf samples and no heap profile; record it with `tperf "
                     "record`, `tperf heap` or their data sources",
                     path);
  if (!view->event)
    return error_set(error, "%s has no event '%s'; choose with -e from: %s", path, wanted,
                     list_events(profile, &list));

  bool is_heap = profile_event(profile, view->event)->is_heap;
  if (is_heap && options->weight == WEIGHT_SAMPLES && !wanted)
    view->event = profile->heap_events[HEAP_ALLOC_OBJECTS];
  bool has_waits = false, has_others = false;
  VECTOR_EACH (event, &profile->events) {
    bool is_chosen = event == profile_event(profile, view->event);
    has_waits |= event->has_waits && (is_chosen || event->samples);
    has_others |= !is_chosen && event->samples;
  }
  view->counts_samples =
      !is_heap && (side ? report->views->counts_samples
                        : options->weight == WEIGHT_SAMPLES || lacks_counts(profile, view->event) ||
                              (options->weight == WEIGHT_SAMPLES_BUT_FOR_WAITS && !has_waits));
  if (!wanted && view->counts_samples) view->event = 0;
  if (!wanted && view->event && has_others)
    log_line("showing %s; choose with -e from: %s", event_name(profile, view->event),
             list_events(profile, &list));
  return true;
}

static void warn_of_gaps(const struct profile *profile, const struct view *view, const char *path) {
  if (profile->lost || profile->skipped)
    log_line("warning: %s lacks %s%" PRIu64 " samples, which were lost or skipped%s", path,
             profile->lost ? "up to " : "", profile->lost + profile->skipped,
             profile->lost ? "; the kernel's count may include other processes'" : "");
  if (profile->lacks_heap_dumps)
    log_line(
        "warning: %s lacks some of its heap dumps, so a process that ended early may be missing; "
        "use a larger buffer",
        path);
  if (profile->cut_short)
    log_line(
        "warning: %s has heap profiles that are cut short; its notes in the Perfetto UI say why",
        path);

  bool counts_objects = view->event && (view->event == profile->heap_events[HEAP_OBJECTS] ||
                                        view->event == profile->heap_events[HEAP_ALLOC_OBJECTS]);
  if (counts_objects && profile->has_sampled_counts)
    log_line(
        "warning: %s counts only the blocks that were sampled; record it again with `tperf heap` "
        "for the true counts",
        path);
  bool shows_any = false;
  VECTOR_EACH (total, &profile->totals) shows_any = shows_any || view_shows(view, profile, total);
  if (!shows_any) log_line("warning: %s has no callstacks, or none that passes the filters", path);
  frame_owners_warn_of_unused_globs(view, profile);
  if (view->by_line && !profile->lines.count && !profile->has_source_frames)
    log_line("warning: %s has no source lines; build with -g, or run `tperf symbolize`", path);
}

static bool check_waits(const struct profile *profile, const char *path, const char *flag,
                        struct error *error) {
  VECTOR_EACH (event, &profile->events)
    if (event->has_waits) return true;
  return error_set(error, "%s has no waits, which %s needs; record it with --wall", path, flag);
}

static bool turn_to_wakers(struct profile *profile, struct view *view, const char *function,
                           const char *path, struct error *error) {
  if (!check_waits(profile, path, "--wakers", error)) return false;
  if (!profile->has_wakers) log_line("warning: %s has no wakers. " WAKERS_ADVICE, path);
  AUTO_FREE bool *is_wanted = function ? tree_names_find_locations(profile, view, function) : NULL;
  if (is_wanted && !memchr(is_wanted, true, profile->locations.ids.highest + (size_t)1))
    return error_set(error, "no stack has the function '%.200s'; `tperf report -n 0` lists them",
                     function);
  return ((is_wanted || !function) && wakers_replace_waits(profile, view, is_wanted)) ||
         error_out_of_memory(error);
}

static const char *name_of(const struct report *report, enum side side) {
  const trace_paths *paths = &report->options.traces[side];
  return paths->count == 1 ? paths->items[0] : "the sum of the traces";
}

static bool read_side(struct report *report, enum side side, struct error *error) {
  struct report_options *options = &report->options;
  struct packet_reader reader = {&report->profiles[side], .options = options->reading};
  const struct clock_range *range = &options->clock_range;
  if (side == SIDE_OLD && options->is_by_rate) {
    range = &options->old_clock_range;
    reader.options.from_ns = options->old_from_ns;
    reader.options.to_ns = options->old_to_ns;
  }
  bool is_read = trace_paths_expand(&options->traces[side], &report->names, error) &&
                 trace_set_read(&options->traces[side], range, &reader, error);
  packet_reader_deinit(&reader);
  return is_read;
}

static bool prepare_view(struct report *report, enum side side, struct error *error) {
  const struct report_options *options = &report->options;
  struct profile *profile = &report->profiles[side];
  struct view *view = &report->views[side];
  const char *name = name_of(report, side);
  if (!choose_event(report, side, name, error)) return false;
  warn_of_gaps(profile, view, name);
  struct suppressions suppressions = options->suppressions;
  suppressions.hides_runtimes &= view_is_of_unfreed(view, profile);
  if ((suppressions.hides_runtimes || suppressions.globs.count) &&
      !(view->hidden_stacks = suppressions_find(&suppressions, profile)))
    return error_out_of_memory(error);
  if (options->shows_slowest && !check_waits(profile, name, "--slowest", error)) return false;
  if (options->wants_wakers) return turn_to_wakers(profile, view, options->function, name, error);
  if (!options->function || !profile->has_language_frames || view->frames == FRAMES_ALL)
    return true;
  view->unfolded = tree_names_find_locations(profile, view, options->function);
  return view->unfolded || error_out_of_memory(error);
}

// The smaller side is multiplied, since rounding would spoil small counts that were divided.
static bool even_out(struct report *report, struct error *error) {
  const struct report_options *options = &report->options;
  double sizes[SIDE_COUNT];
  for (int side = 0; side < SIDE_COUNT; side++) {
    const struct profile *profile = &report->profiles[side];
    sizes[side] = options->is_by_rate ? (double)profile->covered_ns : profile->run_count;
    if (!(sizes[side] > 0))
      return error_set(error, "the %s period has no recorded time; give one inside the traces",
                       side ? "old" : "new");
  }
  for (int side = 0; side < SIDE_COUNT; side++) {
    double factor = MAX(sizes[!side] / sizes[side], 1);
    if (options->is_by_rate) report->comparison.factors[side] = factor;
    if (factor == 1) continue;
    report->factors[side] = factor;
    profile_scale(&report->profiles[side], factor, report->views[side].counts_samples);
  }
  return true;
}

// A gate that passed a recording of nothing would hide that the recording is broken.
static bool compare(struct report *report, struct error *error) {
  const struct report_options *options = &report->options;
  struct comparison *comparison = &report->comparison;
  for (int side = 0; options->has_gate && side < SIDE_COUNT; side++) {
    const struct view *view = &report->views[side];
    const struct profile *profile = &report->profiles[side];
    bool may_be_empty = view->event && (view_is_of_heap(view, profile) ||
                                        profile_event(profile, view->event)->has_waits);
    if (!view_total_weight(view, profile) && !(may_be_empty && profile->samples && !view->process &&
                                               !view->thread && !view->labels->key))
      return error_set(error,
                       "the %s traces have no samples for the gate to judge; check the recording "
                       "and the filters",
                       side ? "old" : "new");
  }
  comparison->has_gate = options->has_gate;
  comparison->gate.limit = options->gate_limit;
  comparison->gate_function = options->has_gate ? options->function : NULL;
  return comparison_find(comparison, report->profiles, report->views, error);
}

// Folding a runtime's frames away on one side only would give their time to other functions there.
static bool has_runtime_frames_of(const struct profile *imported, const struct profile *trace) {
  for (uint32_t id = 1;
       imported->is_imported && trace->has_language_frames && id <= trace->locations.ids.highest;
       id++) {
    const struct profile_location *location = profile_location(trace, id);
    const char *name = profile_text(trace, location->name);
    if (location->role == ROLE_RUNTIME && strcmp(name, "main") != 0 &&
        interner_find(&imported->strings, name, strlen(name)))
      return true;
  }
  return false;
}

bool report_read(struct report *report, struct error *error) {
  struct report_options *options = &report->options;
  if (!read_side(report, SIDE_NEW, error)) return false;
  if (!report_is_diff(report)) return prepare_view(report, SIDE_NEW, error);
  if (!read_side(report, SIDE_OLD, error)) return false;
  uint32_t old_event = profile_first_sampled_event(&report->profiles[SIDE_OLD]);
  if (old_event && lacks_counts(&report->profiles[SIDE_OLD], old_event))
    options->weight = WEIGHT_SAMPLES;
  for (int side = 0; side < SIDE_COUNT && !options->has_frames; side++)
    if (has_runtime_frames_of(&report->profiles[side], &report->profiles[!side]))
      options->view.frames = FRAMES_ALL;
  if (!prepare_view(report, SIDE_NEW, error) || !prepare_view(report, SIDE_OLD, error))
    return false;
  for (int side = 0; side < SIDE_COUNT; side++)
    report->views[side].compared = &report->profiles[!side];
  for (int side = 0; side < SIDE_COUNT && !options->has_runs && !options->is_by_rate; side++)
    report->comparison.factors[side] = 1;
  if ((options->has_runs || options->is_by_rate) && !even_out(report, error)) return false;
  return !options->needs_comparison || compare(report, error);
}

void report_deinit(struct report *report) {
  suppressions_deinit(&report->options.suppressions);
  arena_deinit(&report->names);
  comparison_deinit(&report->comparison);
  for (int side = 0; side < SIDE_COUNT; side++) {
    VECTOR_FREE(&report->options.traces[side]);
    profile_deinit(&report->profiles[side]);
    free(report->views[side].hidden_stacks);
    free(report->views[side].unfolded);
  }
}

bool report_build_tree(const struct report *report, struct call_tree *tree) {
  for (int side = 0; side <= report_is_diff(report); side++)
    if (!call_tree_add(tree, &report->profiles[side], &report->views[side], side)) return false;
  return call_tree_finish(tree);
}
