#include <inttypes.h>

#include "src/profiling/runtimes/runtimes.h"
#include "src/report/model/source_file.h"
#include "src/report/page/page.h"

enum { NEAR_LINES = 6 };

struct sampled_line {
  uint32_t file;
  uint32_t number;
  uint32_t module;
  uint32_t function;
  uint8_t sides;  // A bit for each side that has samples there.
};

typedef VECTOR(struct sampled_line) sampled_lines;

static int compare_lines(const void *left, const void *right) {
  const struct sampled_line *a = left, *b = right;
  return COMPARE(a->file, b->file) ?: COMPARE(a->number, b->number);
}

static bool list_lines(const struct call_tree *tree, sampled_lines *lines) {
  AUTO_FREE uint8_t *node_sides = calloc(tree->nodes.count + 1, 1);
  AUTO_FREE uint8_t *frame_sides = calloc(tree->names.ids.highest + (size_t)1, 1);
  if (!node_sides || !frame_sides) return false;
  for (size_t id = tree->nodes.count; id-- > 1;) {
    const struct call_node *node = &tree->nodes.items[id];
    for (int side = 0; side < SIDE_COUNT; side++)
      node_sides[id] |= (node->self.of[side] > 0) << side;
    node_sides[node->parent] |= node_sides[id];
    frame_sides[node->function] |= node_sides[id];
  }
  for (uint32_t id = 1; id <= tree->names.ids.highest; id++) {
    const struct call_function *frame = &tree->functions.items[id];
    if (frame->file &&
        !VECTOR_PUSH(lines, (struct sampled_line){frame->file, frame->line, frame->module,
                                                  frame->base, frame_sides[id]}))
      return false;
  }
  VECTOR_SORT(lines, compare_lines);
  return true;
}

static struct source_clues clues_for(const struct profile *profile, const struct call_tree *tree,
                                     const struct sampled_line *last) {
  uint32_t module = profile_find_module(profile, call_tree_name(tree, last->module));
  return (struct source_clues){last->function ? call_tree_name(tree, last->function) : NULL,
                               last->number, module ? profile_module_path(profile, module) : NULL,
                               profile->started_at_ns};
}

static bool is_same_build(const struct report *report, const char *module) {
  struct cursor ids[SIDE_COUNT];
  for (int side = 0; side < SIDE_COUNT; side++)
    ids[side] = profile_build_id(&report->profiles[side],
                                 profile_find_module(&report->profiles[side], module));
  return ids[0].left && ids[0].left == ids[1].left && !memcmp(ids[0].at, ids[1].at, ids[0].left);
}

// Two builds from one path may both be older than both traces, so times cannot tell whether the
// file was edited between them. A script has no build: it runs as it is found.
static bool is_of_two_builds(const struct report *report, const struct call_tree *tree,
                             const struct sampled_line *first, const struct sampled_line *end) {
  int sides = 0;
  for (const struct sampled_line *line = first; line < end; line++) sides |= line->sides;
  if (sides != (1 << SIDE_COUNT) - 1 ||
      RUNTIMES_MATCH(call_tree_name(tree, first->file), script_files))
    return false;
  for (const struct sampled_line *line = first; line < end; line++) {
    bool is_judged = line > first && line[-1].module == line->module;
    if (!is_judged && !is_same_build(report, call_tree_name(tree, line->module))) return true;
  }
  return false;
}

static bool print_text(const struct source_file *file, const struct sampled_line *first,
                       const struct sampled_line *end, FILE *out) {
  uint64_t next = 1;
  for (const struct sampled_line *line = first; line < end; line++) {
    for (next = MAX(next, line->number - MIN(line->number, NEAR_LINES));
         next <= MIN(line->number + (uint64_t)NEAR_LINES, file->lines.count); next++) {
      AUTO_FREE char *text = source_file_line(file, next);
      fprintf(out, ",\"%u:%" PRIu64 "\":", line->file, next);
      if (!text) return false;
      text_print_json(out, "", text);
    }
  }
  return true;
}

// The lines are all of one file.
static bool print_file(const struct report *report, const struct call_tree *tree,
                       const struct sampled_line *first, const struct sampled_line *end,
                       FILE *out) {
  struct source_file file = {.clues = clues_for(report->profiles, tree, end - 1)};
  bool is_found =
      source_file_open(&file, call_tree_name(tree, first->file), report->options.source_folders);
  source_file_warn_of_doubt(&file);
  if (file.doubt) fprintf(out, ",\"%u:doubt\":\"yes\"", first->file);
  for (int side = 0; is_found && side <= report_is_diff(report); side++) {
    uint64_t started_at_ns = report->profiles[side].started_at_ns;
    if ((started_at_ns && file.changed_at_ns > started_at_ns) ||
        (side == SIDE_OLD && is_of_two_builds(report, tree, first, end)))
      fprintf(out, ",\"%u:changed:%d\":\"yes\"", first->file, side);
  }
  bool is_done = print_text(&file, first, end, out);
  source_file_deinit(&file);
  return is_done;
}

bool page_source_print(const struct report *report, const struct call_tree *tree, FILE *out) {
  AUTO_VECTOR sampled_lines lines = {0};
  bool is_done = !report->options.embeds_source || list_lines(tree, &lines);
  fputs(",\"source\":{\"\":\"\"", out);
  for (size_t first = 0, end = 0; is_done && first < lines.count; first = end) {
    while (end < lines.count && lines.items[end].file == lines.items[first].file) end++;
    is_done = print_file(report, tree, lines.items + first, lines.items + end, out);
  }
  fputc('}', out);
  return is_done;
}
