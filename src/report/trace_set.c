#include "src/report/trace_set.h"

#include "src/base/clock.h"
#include "src/base/log.h"
#include "src/report/import/import.h"
#include "src/report/trace_files.h"

#define ASSUMED_LENGTH_NS (NS_PER_S * 12 * 3600)  // Of a trace that does not tell its end.

struct trace_set {
  trace_files files;
  struct packet_reader *reader;
  uint64_t origin_ns;  // With a range of clock times, the real time from which all files count.
  uint64_t recording_start_ns;       // Of the recording that is being read.
  uint64_t recording_end_ns;         // So far.
  VECTOR(struct run_total) counted;  // By total: what the files so far have added.
};

// A time with no date is on the last day on which the range meets the traces.
static int choose_day(const struct clock_range *range, uint64_t first_ns, uint64_t last_ns) {
  bool has_from = clock_time_is_set(&range->from), has_to = clock_time_is_set(&range->to);
  const struct clock_time *time = has_from ? &range->from : &range->to;
  uint64_t time_ns = clock_time_resolve(time, last_ns, 0),
           earlier_ns = clock_time_resolve(time, last_ns, -1);
  if (time->has_date || time_ns < last_ns) return 0;
  if (earlier_ns >= first_ns || (has_from && has_to)) return -1;
  return first_ns - earlier_ns < time_ns - last_ns ? -1 : 0;
}

// Sets both ends as real times. The end of a range that has none is zero.
static void resolve(const struct clock_range *range, uint64_t first_ns, uint64_t last_ns,
                    uint64_t *from_ns, uint64_t *to_ns) {
  const struct clock_time *from = &range->from, *to = &range->to;
  int day = choose_day(range, first_ns, last_ns);
  // A date alone takes in its whole day.
  *to_ns = to->has_date ? clock_time_resolve(to, 0, !to->has_time) : 0;
  *from_ns = 0;
  if (clock_time_is_set(from)) {
    *from_ns = clock_time_resolve(from, *to_ns ? *to_ns - 1 : last_ns, *to_ns ? 0 : day);
    if (!from->has_date && *to_ns && *from_ns >= *to_ns)
      *from_ns = clock_time_resolve(from, *to_ns - 1, -1);
  }
  if (to->has_date || !to->has_time) return;
  *to_ns = clock_time_resolve(to, *from_ns ?: last_ns, *from_ns ? 0 : day);
  if (*to_ns <= *from_ns) *to_ns = clock_time_resolve(to, *from_ns, 1);
}

static const char *text_of_end(uint64_t time_ns, const char *otherwise, struct clock_text *text) {
  *text = clock_time_format(CLOCK_FOR_PEOPLE, time_ns);
  return time_ns ? text->text : otherwise;
}

static bool take_clock_range(struct trace_set *set, const struct clock_range *range,
                             struct error *error) {
  uint64_t first_ns = UINT64_MAX, last_ns = 0, from_ns, to_ns;
  VECTOR_EACH (file, &set->files) {
    if (!file->real_ns)
      return error_set(error,
                       "%s does not say when its samples were taken; give --from and --to as times "
                       "since its start, such as 1.5s",
                       input_file_name(file->path));
    first_ns = MIN(first_ns, file->real_ns);
    last_ns = MAX(last_ns, file->real_ns + (file->length_ns ?: ASSUMED_LENGTH_NS));
  }
  resolve(range, first_ns, last_ns, &from_ns, &to_ns);
  struct clock_text texts[2];
  log_line("the range is from %s to %s", text_of_end(from_ns, "the start", texts),
           text_of_end(to_ns, "the end", texts + 1));
  if (to_ns && to_ns <= from_ns)
    return error_set(error, "the range ends before it starts; give a later --to");
  if (from_ns >= last_ns || (to_ns && to_ns <= first_ns))
    return error_set(error,
                     "that is outside the traces, which start at %s; give a range inside them",
                     clock_time_format(CLOCK_FOR_PEOPLE, first_ns).text);
  set->origin_ns = first_ns;
  set->reader->options.from_ns = from_ns - MIN(first_ns, from_ns);
  set->reader->options.to_ns = to_ns - MIN(first_ns, to_ns);
  return true;
}

// A rotation ends one file a little after it has started the next, whose first samples are those
// that still waited to be unwound.
static bool is_outside_range(const struct read_options *options, uint64_t offset_ns,
                             uint64_t length_ns) {
  uint64_t slack_ns = MIN(MAX(length_ns / 10, NS_PER_S), 60 * NS_PER_S);
  return (options->to_ns && offset_ns > options->to_ns + slack_ns) ||
         (length_ns && offset_ns + length_ns + NS_PER_S < options->from_ns);
}

// Prepares the reader for the file, and returns the file's offset from the start of its recording.
static uint64_t place_file(struct trace_set *set, const struct trace_file_times *file) {
  // A rotation opens the next file before it ends the last, so the two overlap whatever they are
  // called. Across a file that is left out, only the names tell.
  bool is_continued = file > set->files.items && file[-1].start_ns &&
                      (file->start_ns <= set->recording_end_ns || file[-1].run == file->run);
  if (!is_continued) set->recording_start_ns = set->recording_end_ns = file->start_ns;
  uint64_t offset_ns =
      set->origin_ns ? file->real_ns - set->origin_ns : file->start_ns - set->recording_start_ns;
  packet_reader_next_file(set->reader, is_continued, offset_ns);
  return offset_ns;
}

static void count_run(struct trace_set *set, uint32_t run) {
  struct profile *profile = set->reader->profile;
  profile->is_out_of_memory |= !VECTOR_RESERVE(&set->counted, profile->totals.count);
  for (size_t i = 0; i < profile->totals.count && !profile->is_out_of_memory; i++) {
    const struct profile_total *total = &profile->totals.items[i];
    struct run_total *before = &set->counted.items[i];
    struct run_total added = {run, i + 1, total->samples - before->samples,
                              total->weight - before->weight};
    profile->is_out_of_memory |=
        (added.samples || added.weight) && !VECTOR_PUSH(&profile->run_totals, added);
    *before = (struct run_total){.samples = total->samples, total->weight};
  }
}

static bool read_file(struct trace_set *set, const struct trace_file_times *file,
                      struct error *error) {
  struct packet_reader *reader = set->reader;
  struct profile *profile = reader->profile;
  VECTOR_EACH (event, &profile->events) event->is_in_last_trace = false;
  AUTO_INPUT_FILE struct input_file input;
  if (!input_file_start(&input, trace_files_open(file, error), file->path, error) ||
      !import_file(&input, reader, error))
    return false;
  uint64_t end_ns = MAX(reader->offset_ns + reader->file_length_ns, reader->latest_ns);
  uint64_t from_ns = MAX(reader->options.from_ns, reader->offset_ns);
  // The next file of a rotation has the time in which this one got its lines.
  if (file->length_ns) end_ns = MIN(end_ns, reader->offset_ns + file->length_ns);
  end_ns = MIN(end_ns, reader->options.to_ns ?: UINT64_MAX);
  profile->covered_ns += end_ns - MIN(from_ns, end_ns);
  if (reader->options.keeps_runs) count_run(set, file->run);
  profile->run_count = MAX(profile->run_count, file->run + 1);
  return true;
}

// Those of the file that was read last. The measures of a heap profile are one event.
static bool name_events(const struct packet_reader *reader, struct buffer *names) {
  const struct profile *profile = reader->profile;
  const char *wanted = reader->options.event;
  buffer_clear(names);
  for (uint32_t id = 1; id <= profile->events.count; id++) {
    const struct profile_event *event = profile_event(profile, id);
    const char *name = event->is_heap ? "a heap profile" : profile_text(profile, event->name);
    bool is_listed = event->is_heap ? id == profile->heap_events[HEAP_ALLOC_SPACE]
                                    : !wanted || !strcmp(wanted, name);
    if (is_listed && event->is_in_last_trace)
      buffer_append_format(names, names->size ? " and %s" : "%s", name);
  }
  return buffer_append_string(names, names->size ? "" : "no samples");
}

static bool read_files(struct trace_set *set, struct error *error) {
  struct packet_reader *reader = set->reader;
  AUTO_BUFFER struct buffer first_events = {0}, events = {0};
  const char *first = NULL;
  VECTOR_EACH (file, &set->files) {
    uint64_t offset_ns = place_file(set, file);
    // One file is needed for the events, even if the range is empty.
    bool is_skipped = is_outside_range(&reader->options, offset_ns, file->length_ns) &&
                      (first || file + 1 < set->files.items + set->files.count);
    if (!is_skipped && !read_file(set, file, error)) return false;
    set->recording_end_ns =
        MAX(set->recording_end_ns,
            file->start_ns + (is_skipped ? file->length_ns : reader->file_length_ns));
    if (is_skipped) continue;
    if (!name_events(reader, first ? &events : &first_events) || reader->profile->is_out_of_memory)
      return error_out_of_memory(error);
    if (first && !buffer_equals(&first_events, &events))
      return error_set(
          error, "cannot add up different events: %s has %s, and %s has %s; report each by itself",
          first, first_events.data, file->path, events.data);
    first = first ?: file->path;
  }
  return true;
}

bool trace_set_read(const trace_paths *paths, const struct clock_range *range,
                    struct packet_reader *reader, struct error *error) {
  struct trace_set set = {.reader = reader};
  bool is_by_clock = clock_range_is_set(range);
  bool has_range = reader->options.from_ns || reader->options.to_ns;
  reader->options.needs_times |= is_by_clock || has_range;
  bool is_read =
      trace_files_list(&set.files, paths, is_by_clock || (has_range && paths->count > 1), error) &&
      (!is_by_clock || take_clock_range(&set, range, error)) && read_files(&set, error);
  reader->profile->from_ns = reader->options.from_ns;
  trace_files_deinit(&set.files);
  VECTOR_FREE(&set.counted);
  return is_read;
}
