#include "src/report/formats.h"

#include <ctype.h>

enum { MOST_SPANS = 1 << 16 };  // Enough for a filter to find its own among them.

// clang-format off
const struct report_format report_formats[] = {
    {"text", write_text, "Tables and trees.", {".txt"},
     .weight = WEIGHT_EVENT, .is_for_people = true, .needs_threads = true, .has_tables = true},
    {"folded", write_folded, "A line for each stack.", {".folded"},
     .weight = WEIGHT_SAMPLES_BUT_FOR_WAITS, .frames = FRAMES_ALL},
    {"pprof", write_pprof, "For pprof and profile servers.", {".pprof", ".pb.gz"},
     .weight = WEIGHT_EVENT, .frames = FRAMES_ALL, .needs_threads = true, .needs_file = true,
     .diff_refusal = "pprof holds one profile; write each, and use pprof -diff_base"},
    {"html", write_html, "A page with a flame graph.", {".html", ".htm"},
     .weight = WEIGHT_EVENT, .is_for_people = true, .needs_threads = true, .needs_timeline = true,
     .needs_file = true, .has_source = true},
    {"json", write_json, "Functions or changes, for programs.", {".json"},
     .weight = WEIGHT_EVENT, .is_for_people = true, .needs_threads = true, .has_rows = true,
     .needs_comparison = true},
    {"markdown", write_markdown, "The same for a pull request.", {".md", ".markdown"},
     .weight = WEIGHT_EVENT, .is_for_people = true, .needs_threads = true, .has_rows = true,
     .lacks_groups = true, .needs_comparison = true},
    {"script", write_script,
     .weight = WEIGHT_SAMPLES, .frames = FRAMES_ALL, .needs_threads = true, .needs_samples = true},
    {"annotation", write_annotation, .weight = WEIGHT_EVENT, .is_for_people = true},
    {0},
};
// clang-format on

const struct report_format *report_format_named(const char *name) {
  for (const struct report_format *format = report_formats; format->name; format++)
    if (!strcmp(format->name, name)) return format;
  return report_formats;
}

const struct report_format *report_format_of_path(const char *path) {
  for (const struct report_format *format = report_formats; format->name; format++) {
    for (const char *const *end = format->extensions; *end; end++)
      if (strlen(path) >= strlen(*end) && !strcasecmp(strchr(path, '\0') - strlen(*end), *end))
        return format;
  }
  // A hidden file's name is no extension, nor is a version's number.
  const char *name = text_last_path_part(path), *dot = *name ? strrchr(name + 1, '.') : NULL;
  return dot && isalpha((unsigned char)dot[1]) ? NULL : report_formats;
}

void report_format_prepare(const struct report_format *format, struct report_options *options) {
  if (!options->has_weight) options->weight = format->weight;
  if (!options->has_frames) options->view.frames = format->frames;
  options->view.is_for_people = format->is_for_people;
  options->suppressions.hides_runtimes = format->is_for_people && options->style.max_rows;
  options->reading.keeps_samples = format->needs_samples;
  options->reading.by_thread = format->needs_threads || options->view.group ||
                               options->view.process || options->view.thread ||
                               options->view.labels->key;
  options->reading.hides_inlined = options->view.hides_inlined;
  options->reading.needs_times = options->shows_timeline || format->needs_samples;
  bool is_plain = format->has_tables && !options->shows_tree && !options->shows_callers &&
                  !options->function && !options->view.group && !options->wants_wakers;
  options->reading.keeps_runs = options->needs_comparison =
      options->traces[SIDE_OLD].count &&
      (options->has_gate || format->needs_comparison || (options->has_runs && is_plain));
  // A program that gets faster is idle for longer, and its tasks' time is no thread's.
  options->view.hidden_reasons |= options->has_gate << REASON_IDLE;
  options->view.hides_tasks |= options->has_gate;
  if (options->shows_slowest) options->reading.most_spans = MOST_SPANS;
  options->reading.heap_intervals = format->is_for_people ? TREND_INTERVALS : 0;
  // A row of the timeline is at most five intervals long.
  if (options->shows_timeline)
    options->reading.timeline_intervals =
        MIN(UINT64_C(5) * options->style.max_rows, MAX_INTERVALS) ?: MAX_INTERVALS;
  if (format->needs_timeline && !options->traces[SIDE_OLD].count) {
    options->reading.timeline_intervals = MAX_INTERVALS;
    options->reading.times_all_measures = true;
  }
}
