#include "src/cli/commands/report_input.h"

#include <inttypes.h>

#include "src/base/log.h"
#include "src/cli/commands/commands.h"
#include "src/cli/options/own_globs.h"
#include "src/report/analysis/unfolding.h"

void input_options_add_trace(trace_paths *traces, const struct arguments *arguments, char *path) {
  if (!VECTOR_PUSH(traces, path)) arguments_fail(arguments, "out of memory; give fewer traces");
}

void input_options_take(struct input_options *options, const struct arguments *arguments,
                        int option) {
  if (option == 'i') input_options_add_trace(&options->traces, arguments, optarg);
  if (option == 'p') options->view.process = optarg;
  if (option == THREAD) options->view.thread = optarg;
  if (option == FROM) options->reading.from_ns = arguments_time_ns(arguments);
  if (option == TO) options->reading.to_ns = arguments_time_ns(arguments) ?: 1;
  if (option == 'e') options->reading.event = optarg;
  options->reading.by_thread |= option == 'p' || option == THREAD;
}

void input_options_finish(struct input_options *options, const struct arguments *arguments) {
  for (; optind < arguments->count; optind++)
    input_options_add_trace(&options->traces, arguments, arguments->words[optind]);
  if (!options->traces.count) input_options_add_trace(&options->traces, arguments, DEFAULT_TRACE);
  if (options->reading.to_ns && options->reading.to_ns <= options->reading.from_ns)
    arguments_fail(arguments, "--to is not after --from; give a later time");
}

void input_options_deinit(struct input_options *options) {
  VECTOR_FREE(&options->traces);
  suppressions_deinit(&options->suppressions);
}

static const char *list_events(const struct profile *profile, struct buffer *list) {
  VECTOR_EACH (event, &profile->events) {
    const char *name = profile_text(profile, event->name);
    buffer_append(list, ", ", list->size ? 2 : 0);
    buffer_append(list, name, strlen(name));
  }
  return buffer_append(list, "", 1) ? (char *)list->data : "";
}

static uint32_t find_event(const struct profile *profile, const char *name) {
  for (size_t i = 0; i < profile->events.count; i++) {
    if (!strcmp(name, profile_text(profile, profile->events.items[i].name))) return i + 1;
  }
  return 0;
}

static const char *event_name(const struct profile *profile, uint32_t event) {
  return event ? profile_text(profile, profile->events.items[event - 1].name) : NULL;
}

// Perfetto's first producers wrote samples with no count.
static bool lacks_counts(const struct profile *profile, uint32_t event) {
  VECTOR_EACH (total, &profile->totals)
    if (total->key.event == event && total->weight) return false;
  return profile->events.items[event - 1].samples && !profile->events.items[event - 1].has_waits;
}

// Samples of several events can be counted together, but their weights cannot be added.
static bool choose_event(struct report_input *input, const struct input_options *options,
                         const char *path, const struct report_input *like, struct error *error) {
  const struct profile *profile = &input->profile;
  struct view *view = &input->view;
  const char *wanted =
      (like ? event_name(&like->profile, like->view.event) : NULL) ?: options->reading.event;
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

  bool is_heap = profile->events.items[view->event - 1].is_heap;
  if (is_heap && options->weight == WEIGHT_SAMPLES && !wanted)
    view->event = profile->heap_events[HEAP_ALLOC_OBJECTS];
  bool has_waits = false, has_others = false;
  VECTOR_EACH (event, &profile->events) {
    bool is_chosen = event == &profile->events.items[view->event - 1];
    has_waits |= event->has_waits && (is_chosen || event->samples);
    has_others |= !is_chosen && event->samples;
  }
  view->counts_samples =
      !is_heap && (like ? like->view.counts_samples
                        : options->weight == WEIGHT_SAMPLES || lacks_counts(profile, view->event) ||
                              (options->weight == WEIGHT_SAMPLES_BUT_FOR_WAITS && !has_waits));
  if (!wanted && view->counts_samples) view->event = 0;
  if (!wanted && view->event && has_others)
    log_line("showing %s; choose with -e from: %s", event_name(profile, view->event),
             list_events(profile, &list));
  return true;
}

static void warn_of_gaps(const struct report_input *input, const char *path) {
  const struct profile *profile = &input->profile;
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

  bool counts_objects =
      input->view.event && (input->view.event == profile->heap_events[HEAP_OBJECTS] ||
                            input->view.event == profile->heap_events[HEAP_ALLOC_OBJECTS]);
  if (counts_objects && profile->has_sampled_counts)
    log_line(
        "warning: %s counts only the blocks that were sampled; record it again with `tperf heap` "
        "for the true counts",
        path);
  bool shows_any = false;
  VECTOR_EACH (total, &profile->totals)
    shows_any = shows_any || view_shows(&input->view, profile, total);
  if (!shows_any) log_line("warning: %s has no callstacks, or none that passes the filters", path);
  own_globs_warn_of_unused(&input->view, profile);
  if (input->view.by_line && !profile->lines.count && !profile->has_source_frames)
    log_line("warning: %s has no source lines; build with -g, or run `tperf symbolize`", path);
}

// Reads one trace, and lists its events in `names`. The measures of a heap profile are one event.
static bool add_trace(struct packet_reader *reader, struct trace_set *set, size_t index,
                      struct buffer *names, struct error *error) {
  struct profile *profile = reader->profile;
  VECTOR_EACH (event, &profile->events) event->is_in_last_trace = false;
  bool is_read = trace_set_read(set, index, reader, error);
  buffer_clear(names);
  VECTOR_EACH (event, &profile->events) {
    const char *name = event->is_heap ? "a heap profile" : profile_text(profile, event->name),
               *wanted = reader->options.event;
    if (!event->is_in_last_trace || (event->is_heap ? (size_t)(event - profile->events.items) + 1 !=
                                                          profile->heap_events[HEAP_ALLOC_SPACE]
                                                    : wanted && strcmp(wanted, name) != 0))
      continue;
    buffer_append(names, " and ", names->size ? strlen(" and ") : 0);
    buffer_append(names, name, strlen(name));
  }
  return is_read && ((buffer_append_string(names, names->size ? "" : "no samples") &&
                      !profile->is_out_of_memory) ||
                     error_out_of_memory(error));
}

static bool suppress(struct report_input *input, struct suppressions suppressions) {
  const uint32_t *measures = input->profile.heap_events, event = input->view.event;
  suppressions.hides_runtimes &=
      event && (event == measures[HEAP_SPACE] || event == measures[HEAP_OBJECTS]);
  if (!suppressions.hides_runtimes && !suppressions.globs.count) return true;
  return (input->view.hidden_stacks = input->hidden_stacks =
              suppressions_find(&suppressions, &input->profile));
}

static bool unfold(struct report_input *input, const char *function) {
  if (!function || !input->profile.has_language_frames || input->view.frames == FRAMES_ALL)
    return true;
  return (input->view.unfolded = input->unfolded =
              unfolding_find(&input->profile, &input->view, function));
}

static bool add_traces(struct packet_reader *reader, struct trace_set *set, struct error *error) {
  AUTO_BUFFER struct buffer first = {0}, later = {0};
  for (size_t i = 0; i < set->files.count; i++) {
    if (!add_trace(reader, set, i, i ? &later : &first, error)) return false;
    if (i && strcmp((char *)first.data, (char *)later.data) != 0)
      return error_set(
          error, "cannot add up different events: %s has %s, and %s has %s; report each by itself",
          set->files.items[0].path, first.data, set->files.items[i].path, later.data);
  }
  return true;
}

bool report_input_read(struct report_input *input, const struct input_options *options,
                       const trace_paths *paths, const struct report_input *like,
                       struct error *error) {
  struct trace_set set = {0};
  struct packet_reader reader = {&input->profile, .options = options->reading};
  bool is_read = trace_set_open(&set, paths, error) && add_traces(&reader, &set, error);
  packet_reader_deinit(&reader);
  trace_set_deinit(&set);
  if (!is_read) return false;
  const char *name = paths->count == 1 ? paths->items[0] : "the sum of the traces";
  if (!choose_event(input, options, name, like, error)) return false;
  warn_of_gaps(input, name);
  return (suppress(input, options->suppressions) && unfold(input, options->function)) ||
         error_out_of_memory(error);
}

void report_input_deinit(struct report_input *input) {
  profile_deinit(&input->profile);
  free(input->hidden_stacks);
  free(input->unfolded);
}
