#include <inttypes.h>

#include "src/base/text.h"
#include "src/profiling/frames/short_name.h"
#include "src/report/page/page.h"

enum { FRAME_MODES = FRAMES_NATIVE + 1 };

// The totals that the page cannot tell apart are one of these.
struct page_stack {
  uint32_t leaves[FRAME_MODES];
  uint32_t thread;
  uint32_t side;
  uint8_t reason, is_task;
  uint16_t measure;  // Of one heap, whose page has them all.
};

struct page_thread {
  const char *process;
  const char *name;
  uint64_t weight;  // Of both sides.
};

struct page_cell {
  uint32_t stack;
  uint32_t interval;
  uint64_t samples;
  uint64_t weight;
};

struct writer {
  struct report *report;
  struct call_tree *tree;
  FILE *out;
  int modes;  // With no frames of a language, they are all the same.
  int first_mode;
  struct interner threads;  // The label of a process, a zero, and that of a thread.
  struct interner stacks;
  VECTOR(struct page_cell) sums;  // Of each stack over all time, by its id less one.
  bool failed;
};

#define PRINT_NUMBERS(writer, name, count, value)                             \
  do {                                                                        \
    fputs(",\"" name "\":[", (writer)->out);                                  \
    for (size_t i = 0; i < (count); i++)                                      \
      fprintf((writer)->out, i ? ",%" PRId64 : "%" PRId64, (int64_t)(value)); \
    fputc(']', (writer)->out);                                                \
  } while (0)

// Two runs have their names in common, but not their ids.
static uint32_t add_thread(struct writer *writer, const struct profile *profile, uint32_t thread) {
  const char *(*label_of)(const struct profile *, uint32_t, struct buffer *) =
      report_is_diff(writer->report) ? view_task_name : view_task_title;
  AUTO_BUFFER struct buffer key = {0}, scratch = {0};
  buffer_append_string(
      &key, thread ? label_of(profile, profile_task(profile, thread)->process, &scratch) : "");
  buffer_append_string(&key, thread ? label_of(profile, thread, &scratch) : "");
  return key.failed ? 0 : interner_keep(&writer->threads, key.data, key.size);
}

static bool has_measures(const struct report *report) {
  return !report_is_diff(report) && view_is_of_heap(report->views, report->profiles);
}

// What is hidden as no leak has still been allocated.
static struct view view_of_measure(const struct report *report, uint32_t event) {
  struct view view = *report->views;
  view.event = event;
  if (view_is_of_unfreed(report->views, report->profiles) &&
      !view_is_of_unfreed(&view, report->profiles))
    view.hidden_stacks = NULL;
  return view;
}

// Fills in the leaves of each total, by its id. Those of a heap's other measures are the same.
static void add_leaves(struct writer *writer, enum side side, struct page_stack *stacks) {
  const struct profile *profile = &writer->report->profiles[side];
  struct view view = writer->report->views[side];
  view.links_lines = !view.by_line;
  view.by_line = true;
  if (has_measures(writer->report)) {
    view.hidden_stacks = NULL;
    view.event = profile->heap_events[HEAP_ALLOC_SPACE];
  }
  for (int mode = 0; mode < writer->modes && !writer->failed; mode++) {
    view.frames = mode;
    writer->failed |= !call_tree_add(writer->tree, profile, &view, side);
    for (size_t id = 1; !writer->failed && id <= profile->totals.count; id++) {
      struct profile_key key = profile->totals.items[id - 1].key;
      key.event = view.event;
      stacks[id].leaves[mode] =
          writer->tree->leaves
              .items[has_measures(writer->report) ? profile_find_total(profile, key) : id];
    }
  }
}

static void add_side(struct writer *writer, enum side side) {
  struct profile *profile = &writer->report->profiles[side];
  AUTO_FREE bool *has_changed = calloc(profile->totals.count + 1, sizeof *has_changed);
  AUTO_FREE struct page_stack *stacks = calloc(profile->totals.count + 1, sizeof *stacks);
  AUTO_FREE uint32_t *threads = calloc(profile->tasks.count + 1, sizeof *threads);
  AUTO_FREE uint32_t *ids = calloc(profile->totals.count + 1, sizeof *ids);
  writer->failed |= !stacks || !ids || !threads || !has_changed;
  if (writer->failed) return;
  VECTOR_EACH (cell, &profile->timeline.cells)
    has_changed[cell->total] = has_measures(writer->report);
  add_leaves(writer, side, stacks);
  for (size_t id = 1; !writer->failed && id <= profile->totals.count; id++) {
    const struct profile_total *total = &profile->totals.items[id - 1];
    const struct view shown = has_measures(writer->report)
                                  ? view_of_measure(writer->report, total->key.event)
                                  : writer->report->views[side],
                      *view = &shown;
    if (!view_shows(view, profile, total) || !(view_weight(view, total) || has_changed[id]) ||
        view_is_of_heap(view, profile) !=
            view_is_of_heap(writer->report->views, writer->report->profiles))
      continue;
    for (int measure = 0; has_measures(writer->report) && measure < HEAP_MEASURE_COUNT; measure++)
      if (profile->heap_events[measure] == total->key.event) stacks[id].measure = measure;
    stacks[id].thread = threads[total->key.thread] =
        threads[total->key.thread] ?: add_thread(writer, profile, total->key.thread);
    stacks[id].side = side;
    stacks[id].reason = total->key.reason;
    stacks[id].is_task = total->key.is_task;
    ids[id] = interner_keep(&writer->stacks, &stacks[id], sizeof *stacks);
    writer->failed |= !ids[id] || !stacks[id].thread || !VECTOR_RESERVE(&writer->sums, ids[id]);
    if (writer->failed) return;
    struct page_cell *sum = &writer->sums.items[ids[id] - 1];
    *sum = (struct page_cell){ids[id], 0, sum->samples + total->samples,
                              sum->weight + view_weight(view, total)};
  }
  writer->sums.count = writer->stacks.ids.highest;
  writer->failed = writer->failed || !timeline_regroup(&profile->timeline, ids);
}

// With no timeline, each stack is one cell.
static struct page_cell cell_at(const struct writer *writer, size_t index) {
  const struct timeline *timeline = &writer->report->profiles->timeline;
  if (!timeline->cells.count) return writer->sums.items[index];
  const struct timeline_cell *cell = &timeline->cells.items[index];
  return (struct page_cell){cell->total, cell->interval, cell->samples,
                            writer->report->views->counts_samples ? cell->samples : cell->weight};
}

static void print_cells(struct writer *writer) {
  size_t count = writer->report->profiles->timeline.cells.count ?: writer->sums.count;
  PRINT_NUMBERS(writer, "cellStackSteps", count,
                cell_at(writer, i).stack - (i ? cell_at(writer, i - 1).stack : 1));
  PRINT_NUMBERS(writer, "cellIntervals", count, cell_at(writer, i).interval);
  PRINT_NUMBERS(writer, "cellSamples", count, cell_at(writer, i).samples);
  PRINT_NUMBERS(writer, "cellWeights", count, cell_at(writer, i).weight);
}

static const struct page_stack *stack_at(const struct writer *writer, size_t index) {
  return (const struct page_stack *)interner_get(&writer->stacks, index + 1)->bytes;
}

static struct page_thread thread_at(const struct writer *writer, size_t index) {
  const char *process = (const char *)interner_get(&writer->threads, index + 1)->bytes;
  return (struct page_thread){process, .name = process + strlen(process) + 1};
}

static void print_stacks(struct writer *writer) {
  size_t count = writer->stacks.ids.highest;
  const struct call_node *nodes = writer->tree->nodes.items;
  PRINT_NUMBERS(writer, "nodeParentSteps", writer->tree->nodes.count, i - nodes[i].parent);
  PRINT_NUMBERS(writer, "nodeFrames", writer->tree->nodes.count, nodes[i].function);
  PRINT_NUMBERS(writer, "stackLeaves", count * writer->modes,
                stack_at(writer, i % count)->leaves[i / count]);
  PRINT_NUMBERS(writer, "stackThreads", count, stack_at(writer, i)->thread - 1);
  PRINT_NUMBERS(writer, "stackSides", count, stack_at(writer, i)->side);
  PRINT_NUMBERS(writer, "stackReasons", count, stack_at(writer, i)->reason);
  PRINT_NUMBERS(writer, "stackTasks", count, stack_at(writer, i)->is_task);
  PRINT_NUMBERS(writer, "stackMeasures", count, stack_at(writer, i)->measure);
  fputs(",\"threads\":[", writer->out);
  for (size_t i = 0; i < writer->threads.ids.highest; i++) {
    text_print_json(writer->out, i ? ",[" : "[", thread_at(writer, i).process);
    text_print_json(writer->out, ",", thread_at(writer, i).name);
    fputc(']', writer->out);
  }
  fputc(']', writer->out);
}

// In the order of KINDS in page/format.js.
static int kind_of(const struct call_tree *tree, const struct call_function *function) {
  enum { OWN, LANGUAGE, LANGUAGE_LIBRARY, LIBRARY, SYSTEM, KERNEL, LABEL };
  const char *module = call_tree_name(tree, function->module);
  if (function->is_label || !strcmp(module, "[tperf]")) return LABEL;
  if (!strcmp(module, "kernel")) return KERNEL;
  if (function->is_language) return function->owner == OWNER_USER ? LANGUAGE : LANGUAGE_LIBRARY;
  return function->owner == OWNER_USER ? OWN : function->owner == OWNER_LIBRARY ? LIBRARY : SYSTEM;
}

// No wrapper of malloc is the place of an allocation.
static int owner_of(const struct writer *writer, uint32_t id) {
  const struct call_function *function = &writer->tree->functions.items[id];
  AUTO_BUFFER struct buffer scratch = {0};
  bool is_wrapper =
      has_measures(writer->report) && function->owner && !function->is_language &&
      places_wraps_allocator(short_name(call_tree_name(writer->tree, id), NAME_BASE, &scratch));
  return is_wrapper ? OWNER_SYSTEM : function->owner;
}

static void print_frames(struct writer *writer, const tree_names *names) {
  const struct call_tree *tree = writer->tree;
  const struct call_function *frames = tree->functions.items;
  size_t count = tree->names.ids.highest ? tree->names.ids.highest + (size_t)1 : 0;
  for (int is_short = 0; is_short <= 1; is_short++) {
    fputs(is_short ? "],\"shortNames\":[\"\"" : ",\"names\":[\"\"", writer->out);
    for (size_t id = 1; id < count; id++) {
      const char *name = frames[id].base ? "" : call_tree_name(tree, id), *shown = names->items[id];
      text_print_json(writer->out, ",",
                      !is_short                           ? name
                      : shown && strcmp(shown, name) != 0 ? shown
                                                          : "");
    }
  }
  fputc(']', writer->out);
  PRINT_NUMBERS(writer, "modules", count, frames[i].base ? 0 : frames[i].module);
  PRINT_NUMBERS(writer, "kinds", count, frames[i].base ? 0 : kind_of(tree, &frames[i]));
  PRINT_NUMBERS(writer, "owners", count, frames[i].base ? 0 : owner_of(writer, i));
  PRINT_NUMBERS(writer, "bases", count, frames[i].base);
  PRINT_NUMBERS(writer, "files", count, frames[i].file);
  PRINT_NUMBERS(writer, "lines", count, frames[i].line);
}

// Each basis takes a pass over both profiles, so their number must be bounded.
enum { MAX_PARTS = 50 };

// Null names leave the page's own filters as they are.
static bool print_basis(const struct report *report, const char *process, const char *thread,
                        FILE *out) {
  struct view views[SIDE_COUNT];
  struct diff_basis basis;
  for (int side = 0; side < SIDE_COUNT; side++) {
    views[side] = report->views[side];
    views[side].process = process ?: views[side].process;
    views[side].thread = thread ?: views[side].thread;
  }
  if (!diff_basis_find(&basis, report->profiles, views)) return false;
  fprintf(out,
          "{\"samples\":[%" PRIu64 ",%" PRIu64
          "],\"scale\":%.17g,\"scaleVariance\":%.17g,\"isByShare\":%d,\"isAmbiguous\":%d",
          basis.samples[SIDE_NEW], basis.samples[SIDE_OLD], basis.scale, basis.scale_variance,
          basis.is_by_share, basis.is_ambiguous);
  fprintf(out, ",\"repeats\":[%.17g,%.17g]", basis.repeats[SIDE_NEW], basis.repeats[SIDE_OLD]);
  fprintf(out, ",\"unread\":[%.17g,%.17g]", basis.unread[SIDE_NEW], basis.unread[SIDE_OLD]);
  if (process) text_print_json(out, ",\"process\":", process);
  if (thread) text_print_json(out, ",\"thread\":", thread);
  AUTO_BUFFER struct buffer headline = {0};
  text_print_json(out, ",\"headline\":", text_of_basis(&basis, &headline));
  fputc('}', out);
  return !headline.failed;
}

// A part that is all of what holds it needs no basis of its own.
static bool print_part(const struct report *report, struct page_thread part, uint64_t holder,
                       uint64_t whole, FILE *out) {
  if (part.weight == holder || part.weight < whole / MAX_PARTS + 1) return true;
  fputc(',', out);
  return print_basis(report, part.process, part.name, out);
}

static int compare_processes(const void *left, const void *right) {
  return strcmp(((const struct page_thread *)left)->process,
                ((const struct page_thread *)right)->process);
}

// What a diff is judged by: the rules, the basis of the whole, and those that -p or --thread would
// find for each heavy process and thread.
static bool print_bases(const struct writer *writer) {
  const struct report *report = writer->report;
  FILE *out = writer->out;
  size_t count = writer->threads.ids.highest;
  AUTO_FREE struct page_thread *threads = calloc(count + 1, sizeof *threads);
  if (!threads) return false;
  uint64_t whole = 0;
  for (size_t i = 0; i < count; i++) threads[i] = thread_at(writer, i);
  for (size_t i = 0; i < writer->sums.count; i++) {
    threads[stack_at(writer, i)->thread - 1].weight += writer->sums.items[i].weight;
    whole += writer->sums.items[i].weight;
  }
  qsort(threads, count, sizeof *threads, compare_processes);
  fprintf(out,
          ",\"diffRules\":{\"leastDeviations\":%d,\"leastChange\":%g,\"drift\":%g,\"lightShare\":%"
          "g,\"startUpShare\":%g}",
          DIFF_LEAST_DEVIATIONS, DIFF_LEAST_CHANGE, DIFF_DRIFT, DIFF_LIGHT_SHARE,
          DIFF_START_UP_SHARE);
  fprintf(out, ",\"marks\":[\"%s\",\"%s\",\"%s\"],\"diffBases\":[",
          text_verdict_marks[DIFF_CHANGED], text_verdict_marks[DIFF_IN_STEP],
          text_verdict_marks[DIFF_NOISE]);
  bool is_done = print_basis(report, NULL, NULL, out);
  for (size_t first = 0, end = 0; is_done && first < count; first = end) {
    struct page_thread process = {.process = threads[first].process};
    while (end < count && !compare_processes(&process, &threads[end]))
      process.weight += threads[end++].weight;
    is_done = print_part(report, process, whole, whole, out);
    for (size_t i = first; is_done && i < end; i++)
      is_done = print_part(report, threads[i], process.weight, whole, out);
  }
  fputc(']', out);
  return is_done;
}

static void print_trace(struct writer *writer, enum side side) {
  const struct profile *profile = &writer->report->profiles[side];
  const struct profile_task *first = profile->tasks.items;
  const trace_paths *traces = writer->report->options.traces;
  bool are_namesakes =
      report_is_diff(writer->report) && !strcmp(text_last_path_part(*traces[SIDE_NEW].items),
                                                text_last_path_part(*traces[SIDE_OLD].items));
  AUTO_BUFFER struct buffer title = {0}, command = {0};
  text_print_json(writer->out, side ? ",{\"title\":" : "{\"title\":",
                  trace_paths_describe(&traces[side], are_namesakes, &title));
  text_print_json(writer->out, ",\"labels\":", text_of_labels(profile, &title));
  text_print_json(writer->out,
                  ",\"scaling\":", side ? "" : text_of_scaling(writer->report, &title));
  text_print_json(writer->out, ",\"command\":",
                  profile->tasks.count
                      ? buffer_format(&command, "%s %s", profile_text(profile, first->name),
                                      profile_text(profile, first->command))
                      : "");
  fprintf(
      writer->out,
      ",\"lost\":%" PRIu64 ",\"unfinished\":%" PRIu64 ",\"isCutShort\":%d,\"startedAtMs\":%" PRIu64
      ",\"durationNs\":%" PRIu64 ",\"leftOut\":%" PRIu64 "}",
      profile->lost + profile->skipped, profile->unfinished,
      profile->cut_short || profile->lacks_heap_dumps, profile->started_at_ns / 1000000,
      profile->duration_ns,
      has_measures(writer->report) ? 0 : view_hidden_weight(&writer->report->views[side], profile));
}

static void print_left_out(const struct report *report, FILE *out) {
  fputs(",\"leftOutByMeasure\":{", out);
  for (int measure = 0; has_measures(report) && measure < HEAP_MEASURE_COUNT; measure++) {
    struct view view = view_of_measure(report, report->profiles->heap_events[measure]);
    fprintf(out, "%s\"%s\":%" PRIu64, measure ? "," : "",
            profile_text(report->profiles, profile_event(report->profiles, view.event)->name),
            view_hidden_weight(&view, report->profiles));
  }
  fputc('}', out);
}

static void print_head(struct writer *writer) {
  const struct report *report = writer->report;
  const struct profile *profile = report->profiles;
  bool is_heap = view_is_of_heap(report->views, report->profiles);
  fputs("{\"traces\":[", writer->out);
  for (int side = 0; side <= report_is_diff(report); side++) print_trace(writer, side);
  text_print_json(writer->out, "],\"unit\":", writer->tree->unit);
  text_print_json(writer->out, ",\"filters\":", report->options.filters);
  fprintf(writer->out,
          ",\"isTime\":%d,\"isBytes\":%d,\"isHeap\":%d,\"hasSource\":%d,\"modes\":%d,\"firstMode\":"
          "%d,\"fromNs\":%" PRIu64 ",\"intervalNs\":%" PRIu64,
          writer->tree->is_time, writer->tree->is_bytes, is_heap, report->options.embeds_source,
          writer->modes, writer->first_mode, profile->from_ns,
          is_heap && profile->duration_ns < 2 * profile->heap_step_ns
              ? 0
              : profile->timeline.interval_ns);
  print_left_out(report, writer->out);
}

// Until now, the tree has had the weights of every side and mode.
static bool keep_first_view(struct writer *writer) {
  const struct report *report = writer->report;
  struct call_tree *tree = writer->tree;
  VECTOR_EACH (node, &tree->nodes) node->self = (struct weights){0};
  for (size_t i = 0; i < writer->sums.count && stack_at(writer, i)->side == SIDE_NEW; i++) {
    if (has_measures(report) &&
        report->profiles->heap_events[stack_at(writer, i)->measure] != report->views->event)
      continue;
    tree->nodes.items[stack_at(writer, i)->leaves[writer->first_mode]].self.of[SIDE_NEW] +=
        writer->sums.items[i].weight;
  }
  tree->has_old = false;
  return call_tree_finish(tree);
}

bool page_data_print(struct report *report, struct text_report *text, FILE *out) {
  bool has_modes = report->profiles[SIDE_NEW].has_language_frames ||
                   report->profiles[SIDE_OLD].has_language_frames;
  struct writer writer = {report, &text->tree, out, has_modes ? FRAME_MODES : 1,
                          .first_mode = has_modes ? (int)report->views->frames : 0};
  for (int side = 0; side <= report_is_diff(report); side++) add_side(&writer, side);
  call_tree_take_unit(&text->tree, report->profiles, report->views);
  hash_map_deinit(&text->tree.children);
  writer.failed =
      writer.failed ||
      !text_report_name_functions(text, (struct text_style){.max_name_bytes = USUAL_NAME_BYTES});
  if (!writer.failed) {
    print_head(&writer);
    print_frames(&writer, &text->names);
    print_stacks(&writer);
    print_cells(&writer);
    writer.failed |= !report_is_diff(report) && !page_waits_print(report, out);
    writer.failed |= report_is_diff(report) && !print_bases(&writer);
    writer.failed |= !page_source_print(report, &text->tree, out) || !keep_first_view(&writer);
    fputc('}', out);
  }
  interner_deinit(&writer.threads);
  interner_deinit(&writer.stacks);
  VECTOR_FREE(&writer.sums);
  return !writer.failed;
}
