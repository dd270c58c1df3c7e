#include "src/report/page/page_data.h"

#include <inttypes.h>

#include "src/base/text.h"
#include "src/report/model/frame_kinds.h"
#include "src/report/page/page_bases.h"
#include "src/report/page/page_source.h"
#include "src/report/text/text.h"

enum { FRAME_MODES = FRAMES_NATIVE + 1 };

// The totals that the page cannot tell apart are one of these.
struct page_stack {
  uint32_t leaves[FRAME_MODES];
  uint32_t thread;
  uint32_t side;
  uint32_t is_waiting;
};

struct page_cell {
  uint32_t stack;
  uint32_t interval;
  uint64_t samples;
  uint64_t weight;
};

// The cells of one side. They are many, so they stay in its profile and only their indexes are
// sorted.
struct cell_list {
  const struct profile *profile;
  const struct view *view;
  uint32_t *stacks;  // By total: the id of its page_stack, or zero if it is not shown.
  uint32_t *order;   // Of those that are shown, by stack and then by interval.
  size_t count;
};

struct writer {
  const struct page *page;
  FILE *out;
  int modes;  // With no frames of a language, they are all the same.
  struct call_tree tree;
  tree_names names;
  struct interner threads;  // The label of a process, a zero, and that of a thread.
  struct interner stacks;
  struct cell_list cells[SIDE_COUNT];
  bool failed;
};

static int last_side(const struct page *page) {
  return page->profiles[SIDE_OLD] ? SIDE_OLD : SIDE_NEW;
}

static void print_text(struct writer *writer, const char *before, const char *text) {
  fputs(before, writer->out);
  writer->failed |= !text_print_json(text ?: "", writer->out);
}

#define PRINT_NUMBERS(writer, name, count, value)                              \
  do {                                                                         \
    fputs(",\"" name "\":[", (writer)->out);                                   \
    for (size_t i = 0; i < (count); i++)                                       \
      fprintf((writer)->out, i ? ",%" PRIu64 : "%" PRIu64, (uint64_t)(value)); \
    fputc(']', (writer)->out);                                                 \
  } while (0)

// Two runs have their names in common, but not their ids.
static uint32_t add_thread(struct writer *writer, const struct profile *profile, uint32_t thread) {
  const char *(*label_of)(const struct profile *, uint32_t, struct buffer *) =
      writer->page->profiles[SIDE_OLD] ? view_task_name : view_task_label;
  AUTO_BUFFER struct buffer key = {0}, scratch = {0};
  buffer_append_string(
      &key, thread ? label_of(profile, profile_task(profile, thread)->process, &scratch) : "");
  buffer_append_string(&key, thread ? label_of(profile, thread, &scratch) : "");
  return key.failed ? 0 : interner_add(&writer->threads, key.data, key.size);
}

// Fills in the leaves of each total, by its id.
static void add_stacks(struct writer *writer, enum side side, struct page_stack *stacks) {
  const struct profile *profile = writer->page->profiles[side];
  struct view view = *writer->page->views[side];
  view.links_lines = !view.by_line;
  view.by_line = true;
  AUTO_FREE uint32_t *leaves = writer->tree.leaves =
      calloc(profile->totals.count + 1, sizeof *leaves);
  for (int mode = 0; mode < writer->modes && !writer->failed; mode++) {
    view.frames = mode;
    writer->failed |= !leaves || !call_tree_add(&writer->tree, profile, &view, side);
    for (size_t id = 1; leaves && id <= profile->totals.count; id++)
      stacks[id].leaves[mode] = leaves[id];
  }
  writer->tree.leaves = NULL;
}

// With no timeline, each total is one cell.
static struct page_cell cell_at(const struct cell_list *list, size_t index) {
  const struct profile *profile = list->profile;
  if (!profile->timeline.cells.count) {
    const struct profile_total *total = &profile->totals.items[index];
    return (struct page_cell){list->stacks[index + 1], 0, total->samples,
                              view_weight(list->view, total)};
  }
  const struct timeline_cell *cell = &profile->timeline.cells.items[index];
  return (struct page_cell){list->stacks[cell->total], cell->interval, cell->samples,
                            list->view->counts_samples ? cell->samples : cell->weight};
}

static int compare_cells(const void *left, const void *right, void *list) {
  struct page_cell a = cell_at(list, *(const uint32_t *)left),
                   b = cell_at(list, *(const uint32_t *)right);
  return COMPARE(a.stack, b.stack) ?: COMPARE(a.interval, b.interval);
}

static bool order_cells(struct cell_list *list) {
  size_t count = list->profile->timeline.cells.count ?: list->profile->totals.count;
  if (!(list->order = calloc(count + 1, sizeof *list->order))) return false;
  for (size_t i = 0; i < count; i++)
    if (cell_at(list, i).stack) list->order[list->count++] = i;
  qsort_r(list->order, list->count, sizeof *list->order, compare_cells, list);
  return true;
}

static void add_side(struct writer *writer, enum side side) {
  const struct profile *profile = writer->page->profiles[side];
  const struct view *view = writer->page->views[side];
  AUTO_FREE struct page_stack *stacks = calloc(profile->totals.count + 1, sizeof *stacks);
  AUTO_FREE uint32_t *threads = calloc(profile->tasks.count + 1, sizeof *threads);
  uint32_t *ids = calloc(profile->totals.count + 1, sizeof *ids);
  writer->cells[side] = (struct cell_list){profile, view, .stacks = ids};
  writer->failed |= !stacks || !ids || !threads;
  if (!writer->failed) add_stacks(writer, side, stacks);
  for (size_t id = 1; !writer->failed && id <= profile->totals.count; id++) {
    const struct profile_total *total = &profile->totals.items[id - 1];
    if (!view_shows(view, profile, total) || !view_weight(view, total)) continue;
    stacks[id].thread = threads[total->key.thread] =
        threads[total->key.thread] ?: add_thread(writer, profile, total->key.thread);
    stacks[id].side = side;
    stacks[id].is_waiting = total->key.is_waiting;
    ids[id] = interner_add(&writer->stacks, &stacks[id], sizeof *stacks);
    writer->failed |= !ids[id] || !stacks[id].thread;
  }
  writer->failed = writer->failed || !order_cells(&writer->cells[side]);
}

// Adds up the cells from `*at` on that are of one stack and interval, and moves past them.
static struct page_cell take_like_cells(const struct cell_list *list, size_t *at) {
  struct page_cell sum = cell_at(list, list->order[*at]);
  while (++*at < list->count) {
    struct page_cell cell = cell_at(list, list->order[*at]);
    if (cell.stack != sum.stack || cell.interval != sum.interval) break;
    sum.samples += cell.samples;
    sum.weight += cell.weight;
  }
  return sum;
}

static void print_cells(struct writer *writer) {
  static const char *const columns[] = {"cellStackSteps", "cellIntervals", "cellSamples",
                                        "cellWeights"};
  for (size_t column = 0; column < COUNT_OF(columns); column++) {
    fprintf(writer->out, ",\"%s\":[", columns[column]);
    uint32_t last_stack = 0;
    for (int side = 0; side <= last_side(writer->page); side++) {
      for (size_t at = 0; at < writer->cells[side].count;) {
        struct page_cell cell = take_like_cells(&writer->cells[side], &at);
        uint64_t row[] = {cell.stack - (last_stack ?: 1), cell.interval, cell.samples, cell.weight};
        fprintf(writer->out, last_stack ? ",%" PRIu64 : "%" PRIu64, row[column]);
        last_stack = cell.stack;
      }
    }
    fputc(']', writer->out);
  }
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
  const struct call_node *nodes = writer->tree.nodes.items;
  PRINT_NUMBERS(writer, "nodeParentSteps", writer->tree.nodes.count, i - nodes[i].parent);
  PRINT_NUMBERS(writer, "nodeFrames", writer->tree.nodes.count, nodes[i].function);
  PRINT_NUMBERS(writer, "stackLeaves", count * writer->modes,
                stack_at(writer, i % count)->leaves[i / count]);
  PRINT_NUMBERS(writer, "stackThreads", count, stack_at(writer, i)->thread - 1);
  PRINT_NUMBERS(writer, "stackSides", count, stack_at(writer, i)->side);
  PRINT_NUMBERS(writer, "stackWaits", count, stack_at(writer, i)->is_waiting);
  fputs(",\"threads\":[", writer->out);
  for (size_t i = 0; i < writer->threads.ids.highest; i++) {
    print_text(writer, i ? ",[" : "[", thread_at(writer, i).process);
    print_text(writer, ",", thread_at(writer, i).name);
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

static void print_frames(struct writer *writer) {
  const struct call_tree *tree = &writer->tree;
  const struct call_function *frames = tree->functions.items;
  size_t count = tree->names.ids.highest ? tree->names.ids.highest + (size_t)1 : 0;
  for (int is_short = 0; is_short <= 1; is_short++) {
    fputs(is_short ? "],\"shortNames\":[\"\"" : ",\"names\":[\"\"", writer->out);
    for (size_t id = 1; id < count; id++) {
      const char *name = frames[id].base ? "" : call_tree_name(tree, id),
                 *shown = writer->names.items[id];
      print_text(writer, ",", !is_short ? name : shown && strcmp(shown, name) != 0 ? shown : "");
    }
  }
  fputc(']', writer->out);
  PRINT_NUMBERS(writer, "modules", count, frames[i].base ? 0 : frames[i].module);
  PRINT_NUMBERS(writer, "kinds", count, frames[i].base ? 0 : kind_of(tree, &frames[i]));
  PRINT_NUMBERS(writer, "areSystem", count, !frames[i].base && frames[i].owner == OWNER_SYSTEM);
  PRINT_NUMBERS(writer, "bases", count, frames[i].base);
  PRINT_NUMBERS(writer, "files", count, frames[i].file);
  PRINT_NUMBERS(writer, "lines", count, frames[i].line);
}

static void print_bases(struct writer *writer) {
  size_t count = writer->threads.ids.highest;
  AUTO_FREE struct page_thread *threads = calloc(count + 1, sizeof *threads);
  for (size_t i = 0; threads && i < count; i++) threads[i] = thread_at(writer, i);
  for (int side = 0; threads && side < SIDE_COUNT; side++) {
    const struct cell_list *list = &writer->cells[side];
    for (size_t i = 0; i < list->count; i++) {
      struct page_cell cell = cell_at(list, list->order[i]);
      threads[stack_at(writer, cell.stack - 1)->thread - 1].weight += cell.weight;
    }
  }
  writer->failed |= !threads || !page_bases_print(writer->page, threads, count, writer->out);
}

static void print_trace(struct writer *writer, enum side side) {
  const struct profile *profile = writer->page->profiles[side];
  const struct profile_task *first = profile->tasks.items;
  AUTO_BUFFER struct buffer command = {0};
  print_text(writer, side ? ",{\"title\":" : "{\"title\":", writer->page->titles[side]);
  print_text(writer, ",\"command\":",
             profile->tasks.count
                 ? buffer_format(&command, "%s %s", profile_text(profile, first->name),
                                 profile_text(profile, first->command))
                 : "");
  fprintf(writer->out,
          ",\"lost\":%" PRIu64 ",\"unfinished\":%" PRIu64
          ",\"isCutShort\":%d,\"startedAtMs\":%" PRIu64 ",\"durationNs\":%" PRIu64
          ",\"leftOut\":%" PRIu64 "}",
          profile->lost + profile->skipped, profile->unfinished,
          profile->cut_short || profile->lacks_heap_dumps, profile->started_at_ns / 1000000,
          profile->duration_ns, view_hidden_weight(writer->page->views[side], profile));
}

static void print_head(struct writer *writer) {
  const struct page *page = writer->page;
  const struct profile *profile = page->profiles[SIDE_NEW];
  const struct view *view = page->views[SIDE_NEW];
  fputs("{\"traces\":[", writer->out);
  for (int side = 0; side <= last_side(page); side++) print_trace(writer, side);
  print_text(writer, "],\"unit\":", writer->tree.unit);
  print_text(writer, ",\"filters\":", page->filters);
  fprintf(writer->out,
          ",\"isTime\":%d,\"isBytes\":%d,\"isHeap\":%d,\"hasSource\":%d,\"modes\":%d,\"firstMode\":"
          "%d,\"fromNs\":%" PRIu64 ",\"intervalNs\":%" PRIu64,
          writer->tree.is_time, writer->tree.is_bytes, view_is_of_heap(view, profile),
          page->source_folders != NULL, writer->modes, writer->modes > 1 ? (int)view->frames : 0,
          page->from_ns, profile->timeline.interval_ns);
}

bool page_data_print(const struct page *page, FILE *out) {
  struct writer writer = {page, out, .modes = 1};
  for (int side = 0; side <= last_side(page); side++)
    if (page->profiles[side]->has_language_frames) writer.modes = FRAME_MODES;
  for (int side = 0; side <= last_side(page); side++) add_side(&writer, side);
  hash_map_deinit(&writer.tree.children);
  writer.failed = writer.failed || !tree_names_init(&writer.names, &writer.tree, USUAL_NAME_BYTES);
  if (!writer.failed) {
    print_head(&writer);
    print_frames(&writer);
    print_stacks(&writer);
    print_cells(&writer);
    if (last_side(page)) print_bases(&writer);
    writer.failed |= !page_source_print(page, &writer.tree, out);
    fputc('}', out);
  }
  tree_names_deinit(&writer.names);
  call_tree_deinit(&writer.tree);
  interner_deinit(&writer.threads);
  interner_deinit(&writer.stacks);
  for (int side = 0; side <= last_side(page); side++) {
    free(writer.cells[side].stacks);
    free(writer.cells[side].order);
  }
  return !writer.failed;
}
