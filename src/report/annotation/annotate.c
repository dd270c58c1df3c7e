// The format of `tperf annotate`: finds where the samples met one function, and has that listed.
#include "src/base/text.h"
#include "src/profiling/frames/frame_kinds.h"
#include "src/report/annotation/annotate_code.h"

struct job {
  const struct report_options *options;
  struct profile *profile;
  struct view *view;
  struct text_report *text;
};

struct match {
  bool is_judged, is_found;
  struct code_row hit;
};

// The innermost frame of the location that is of the function.
static void judge(const struct job *job, uint32_t function, uint32_t id, struct match *match) {
  const struct profile *profile = job->profile;
  AUTO_BUFFER struct buffer name = {0};
  const struct profile_location *location = profile_location(profile, id);
  const char *sought = call_tree_name(&job->text->tree, function),
             *own = profile_text(profile, location->name);
  match->is_judged = true;
  // Most locations show by their names alone that they are of another function.
  if (*own && !strstr(own, sought) && !profile_lines_at(profile, location->place)) return;
  for (size_t i = view_frame_count(job->view, profile, id); i-- && !match->is_found;) {
    struct named_frame frame = view_frame_at(profile, id, i, &name);
    match->is_found = call_tree_find(&job->text->tree, job->view, frame) == function;
    match->hit = (struct code_row){
        location->place.address,
        .file = *frame.file ? interner_find(&profile->strings, frame.file, strlen(frame.file)) : 0,
        .line = frame.line, .is_inlined = i > 0};
  }
}

// A stack that recurses counts where it is in the function last.
static bool weigh_matches(const struct job *job, uint32_t function, struct match *matches) {
  const struct profile *profile = job->profile;
  const struct view *view = job->view;
  AUTO_VECTOR view_locations locations = {0};
  VECTOR_EACH (total, &profile->totals) {
    if (!view_shows(view, profile, total)) continue;
    if (!view_stack(view, profile, total->key.stack, &locations)) return false;
    for (size_t i = locations.count; i--;) {
      struct match *match = &matches[locations.items[i]];
      if (!match->is_judged) judge(job, function, locations.items[i], match);
      if (!match->is_found) continue;
      match->hit.total += view_weight(view, total);
      if (i + 1 == locations.count) match->hit.self += view_weight(view, total);
      break;
    }
  }
  return true;
}

static int compare_hits(const void *left, const void *right) {
  return COMPARE(((const struct code_row *)left)->address,
                 ((const struct code_row *)right)->address);
}

static void print_title(const struct job *job, uint32_t function, uint64_t weight) {
  const struct call_tree *tree = &job->text->tree;
  text_print_function(job->text, function);
  fprintf(job->text->style.out, ": %.1f%% of all, %s",
          percent_of(weight, tree->nodes.items->total.of[SIDE_NEW]),
          format_weight(tree, weight).text);
  text_print(job->text->style.out, " of ", tree->unit, "\n");
}

// Two files of one name, such as two builds, are two modules.
static bool annotate_in(struct job *job, uint32_t function, const struct match *matches,
                        uint32_t module, struct error *error) {
  struct profile *profile = job->profile;
  struct annotation annotation = {profile, call_tree_name(&job->text->tree, function), module,
                                  .built_at_ns = profile->started_at_ns};
  uint64_t whole = 0;
  bool has_memory = true, is_read = true, is_language = false;
  for (uint32_t id = 1; id <= profile->locations.ids.highest; id++) {
    if (!matches[id].is_found || !matches[id].hit.total ||
        profile_location(profile, id)->place.module != module)
      continue;
    has_memory &= VECTOR_PUSH(&annotation.hits, matches[id].hit);
    is_language |= role_is_language(profile_location(profile, id)->role);
    whole += matches[id].hit.total;
  }
  VECTOR_SORT(&annotation.hits, compare_hits);
  if (whole && has_memory) {
    const char *path = profile_module_path(profile, module);
    print_title(job, function, whole);
    if (!is_language)
      is_read = symbol_source_is_file(path)
                    ? annotate_code_read(&annotation, job->options->symbol_folders, error)
                    : error_set(error,
                                "the code of the kernel and of a JIT is in no file that we can "
                                "read; use `tperf report --callers` for its callers");
    has_memory = annotate_listing_print(&annotation, job->options, whole);
  }
  VECTOR_FREE(&annotation.hits);
  VECTOR_FREE(&annotation.instructions);
  return has_memory ? is_read : error_out_of_memory(error);
}

static bool annotate(struct job *job, uint32_t function, struct error *error) {
  const struct profile *profile = job->profile;
  AUTO_FREE struct match *matches =
      calloc(profile->locations.ids.highest + (size_t)1, sizeof *matches);
  if (!matches || !weigh_matches(job, function, matches)) return error_out_of_memory(error);
  bool is_done = true;
  for (uint32_t module = 1; module <= profile->modules.ids.highest; module++)
    is_done &= annotate_in(job, function, matches, module, error);
  return is_done;
}

// Marks the functions that the user may mean. The caller frees the array, which is null on failure.
static bool *find_function(struct job *job, bool needs_weights, struct error *error) {
  text_report_deinit(job->text);
  job->view->is_flat = !needs_weights;
  if (text_report_init(job->text, job->profile, job->view, job->options->style))
    return tree_names_find(&job->text->names, &job->text->tree, job->options->function, error);
  error_out_of_memory(error);
  return NULL;
}

bool write_annotation(struct report *report, struct error *error) {
  AUTO_TEXT_REPORT struct text_report text = {0};
  struct job job = {&report->options, report->profiles, report->views, &text};
  AUTO_FREE bool *is_found = find_function(&job, false, error);
  if (!is_found) return false;
  if (!tree_names_are_one(&text.tree, is_found)) {
    AUTO_FREE bool *is_candidate = find_function(&job, true, error);
    return is_candidate && text_print_candidates(&text, job.options->function, is_candidate, error);
  }
  bool is_done = true;
  for (uint32_t id = 1, count = 0; id < text.names.count; id++) {
    if (is_found[id] && count++) fputc('\n', text.style.out);
    if (is_found[id]) is_done &= annotate(&job, id, error);
  }
  return is_done;
}
