// tperf annotate: finds where the samples of a trace met one function, and has that listed.
#include "src/base/log.h"
#include "src/base/text.h"
#include "src/cli/commands/commands.h"
#include "src/report/annotation/annotate_listing.h"
#include "src/report/model/frame_kinds.h"
#include "src/report/text/report_text.h"
#include "src/session/output_file.h"

static const char help[] =
    "Usage: tperf annotate [OPTION]... FUNCTION [TRACE]...\n"
    "\n"
    "Prints a function's source and its instructions, each with its share of the function: by\n"
    "itself, and in total with what it calls. FUNCTION may lack its scope and parameters, or be a\n"
    "glob. The default TRACE is " DEFAULT_TRACE
    ".\n"
    "\n"
    "      --all             Also print the long stretches that have few samples.\n"
    "      --source-dir DIR  Look here first for source files. May be repeated.\n"
    "      --symbol-dir DIR  Also look here for the binary and its debug file. May be repeated.\n"
    "      --full-names      Do not shorten C++ and Rust names.\n"
    "      --stdio           As in perf. It changes nothing.\n" INPUT_HELP
    "\n"
    "Example:\n"
    "  tperf annotate parse_line\n";

struct job {
  struct input_options options;
  struct listing_options listing;
  char symbol_folders[MAX_SYMBOL_FOLDERS_BYTES];
  struct report_input input;
  struct call_tree tree;
  struct text_report text;
};

struct match {
  bool is_judged, is_found;
  struct code_row spot;
};

// The innermost frame of the location that is of the function.
static void judge(const struct job *job, uint32_t function, uint32_t id, struct match *match) {
  const struct profile *profile = &job->input.profile;
  uint32_t module = job->tree.functions.items[function].module;
  AUTO_BUFFER struct buffer name = {0}, plain = {0};
  const struct profile_location *location = profile_location(profile, id);
  const char *sought = call_tree_name(&job->tree, function),
             *own = profile_text(profile, location->name);
  match->is_judged = true;
  // Most locations show by their names alone that they are of another function.
  if (*own && !strstr(own, sought) && !profile_lines_at(profile, location->place)) return;
  for (size_t i = view_frame_count(&job->input.view, profile, id); i-- && !match->is_found;) {
    struct view_frame frame = view_frame_at(profile, id, i, &name);
    match->is_found = !strcmp(frame.module, call_tree_name(&job->tree, module)) &&
                      !strcmp(frame_plain_name(frame.function, frame.module, &plain),
                              call_tree_name(&job->tree, function));
    match->spot = (struct code_row){
        profile_location(profile, id)->place.address,
        .file = *frame.file ? interner_find(&profile->strings, frame.file, strlen(frame.file)) : 0,
        .line = frame.line, .is_inlined = i > 0};
  }
}

// A stack that recurses counts where it is in the function last.
static bool weigh_matches(const struct job *job, uint32_t function, struct match *matches) {
  const struct profile *profile = &job->input.profile;
  const struct view *view = &job->input.view;
  view_locations locations = {0};
  bool has_memory = true;
  VECTOR_EACH (total, &profile->totals) {
    if (!view_shows(view, profile, total)) continue;
    has_memory = has_memory && view_stack(view, profile, total->key.stack, &locations);
    for (size_t i = locations.count; has_memory && i--;) {
      struct match *match = &matches[locations.items[i]];
      if (!match->is_judged) judge(job, function, locations.items[i], match);
      if (!match->is_found) continue;
      match->spot.total += view_weight(view, total);
      if (i + 1 == locations.count) match->spot.self += view_weight(view, total);
      break;
    }
  }
  VECTOR_FREE(&locations);
  return has_memory;
}

static int compare_spots(const void *left, const void *right) {
  return COMPARE(((const struct code_row *)left)->address,
                 ((const struct code_row *)right)->address);
}

static void print_title(const struct job *job, uint32_t function, uint64_t weight) {
  AUTO_FREE char *unit = text_for_terminal(job->tree.unit);
  text_print_function(&job->text, function);
  printf(": %.1f%% of all, %s of %s\n",
         percent_of(weight, job->tree.nodes.items->total.of[SIDE_NEW]),
         format_weight(&job->tree, weight).text, unit ?: "");
}

// Two files of one name, such as two builds, are two modules.
static bool annotate_in(struct job *job, uint32_t function, const struct match *matches,
                        uint32_t module, struct error *error) {
  struct profile *profile = &job->input.profile;
  struct annotation annotation = {profile, call_tree_name(&job->tree, function), module,
                                  .built_at_ns = profile->started_at_ns};
  uint64_t whole = 0;
  bool has_memory = true, is_read = true, is_language = false;
  for (uint32_t id = 1; id <= profile->locations.ids.highest; id++) {
    if (!matches[id].is_found || !matches[id].spot.total ||
        profile_location(profile, id)->place.module != module)
      continue;
    has_memory &= VECTOR_PUSH(&annotation.spots, matches[id].spot);
    is_language |= role_is_language(profile_location(profile, id)->role);
    whole += matches[id].spot.total;
  }
  VECTOR_SORT(&annotation.spots, compare_spots);
  if (whole && has_memory) {
    const char *path = profile_text(profile, profile_module(profile, module)->path);
    print_title(job, function, whole);
    if (!is_language)
      is_read = symbol_source_is_file(path)
                    ? annotate_code_read(&annotation, job->symbol_folders, error)
                    : error_set(error,
                                "the code of the kernel and of a JIT is in no file that we can "
                                "read; use `tperf report --callers` for its callers");
    has_memory = annotate_listing_print(&annotation, &job->listing, whole);
  }
  VECTOR_FREE(&annotation.spots);
  VECTOR_FREE(&annotation.instructions);
  return has_memory ? is_read : error_out_of_memory(error);
}

static bool annotate(struct job *job, uint32_t function, struct error *error) {
  const struct profile *profile = &job->input.profile;
  AUTO_FREE struct match *matches =
      calloc(profile->locations.ids.highest + (size_t)1, sizeof *matches);
  if (!matches || !weigh_matches(job, function, matches)) return error_out_of_memory(error);
  bool is_done = true;
  for (uint32_t module = 1; module <= profile->modules.ids.highest; module++)
    is_done &= annotate_in(job, function, matches, module, error);
  return is_done;
}

// Marks the functions that the user may mean. The caller frees the array, which is null on failure.
static bool *find_function(struct job *job, bool needs_weights, bool *is_one, struct error *error) {
  text_report_deinit(&job->text);
  call_tree_deinit(&job->tree);
  job->tree = (struct call_tree){0};
  job->input.view.is_flat = !needs_weights;
  if (call_tree_add(&job->tree, &job->input.profile, &job->input.view, SIDE_NEW) &&
      call_tree_finish(&job->tree) && text_report_init(&job->text, &job->tree, job->listing.style))
    return report_text_find_function(&job->text, job->options.function, is_one, error);
  error_out_of_memory(error);
  return NULL;
}

static bool run(struct job *job, struct error *error) {
  if (!report_input_read(&job->input, &job->options, &job->options.traces, NULL, error))
    return false;
  bool is_one, is_done = true;
  AUTO_FREE bool *is_found = find_function(job, false, &is_one, error);
  if (!is_found) return false;
  if (!is_one) {
    AUTO_FREE bool *is_candidate = find_function(job, true, &is_one, error);
    return is_candidate &&
           report_text_list_candidates(&job->text, job->options.function, is_candidate, error);
  }
  for (uint32_t id = 1, count = 0; id < job->text.names.count; id++) {
    if (is_found[id] && count++) putchar('\n');
    if (is_found[id]) is_done &= annotate(job, id, error);
  }
  return is_done;
}

static void parse_options(struct job *job, int argc, char **argv) {
  enum { ALL = FIRST_OWN_OPTION, SOURCE_DIR, SYMBOL_DIR, FULL_NAMES, STDIO };
  static const struct option flags[] = {{"all", no_argument, NULL, ALL},
                                        {"source-dir", required_argument, NULL, SOURCE_DIR},
                                        {"symbol-dir", required_argument, NULL, SYMBOL_DIR},
                                        {"full-names", no_argument, NULL, FULL_NAMES},
                                        {"stdio", no_argument, NULL, STDIO},
                                        INPUT_FLAGS,
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};
  struct arguments arguments = {argc, argv, ":h" INPUT_LETTERS, flags, .help = help};
  for (int option; (option = arguments_next(&arguments)) != -1;) {
    if (option == ALL) job->listing.shows_all = true;
    if (option == SOURCE_DIR)
      arguments_folder(&arguments, job->listing.source_folders, sizeof job->listing.source_folders);
    if (option == SYMBOL_DIR)
      arguments_folder(&arguments, job->symbol_folders, sizeof job->symbol_folders);
    if (option == FULL_NAMES) job->listing.style.max_name_bytes = 0;
    input_options_take(&job->options, &arguments, option);
  }
  if (optind == argc)
    arguments_fail(&arguments, "give the name of a function that `tperf report` lists");
  job->options.function = argv[optind++];
  input_options_finish(&job->options, &arguments);
}

int annotate_main(int argc, char **argv) {
  struct job job = {
      .options = {.view.is_tidy = true, .weight = WEIGHT_EVENT},
      .listing.style = {stdout, arguments_allow_color(stdout), .max_name_bytes = USUAL_NAME_BYTES}};
  struct error error;
  parse_options(&job, argc, argv);
  output_file_require_stdout();
  bool is_done = run(&job, &error);
  if (!is_done) log_line("%s", error.message);
  text_report_deinit(&job.text);
  call_tree_deinit(&job.tree);
  report_input_deinit(&job.input);
  input_options_deinit(&job.options);
  return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}
