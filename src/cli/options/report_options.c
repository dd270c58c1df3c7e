#include "src/cli/options/report_options.h"

#include <fnmatch.h>

#include "src/cli/commands/commands.h"
#include "src/cli/options/diff_sides.h"
#include "src/cli/options/suppression_options.h"

#define OUTPUT_HELP                                                                              \
  "Output:\n"                                                                                    \
  "  -f, --format FORMAT   text, html (a flame graph), folded or pprof. By default it follows "  \
  "the\n"                                                                                        \
  "                        extension of -o: .html, .folded, .pprof or .pb.gz; otherwise text.\n" \
  "  -o, --out FILE        Default: the standard output\n"                                       \
  "      --weight WHAT     samples or event. Default: event, but samples for folded on-CPU "     \
  "stacks\n"                                                                                     \
  "      --group WHAT      Put each stack under the name of its process or thread, under its "   \
  "pid\n"                                                                                        \
  "                        or tid, or under its state, which is running or waiting.\n"           \
  "      --frames WHICH    language, which folds a runtime's own frames away, native or all.\n"  \
  "                        Default: language, but all for folded and pprof\n"                    \
  "      --lines           Keep a function's source lines apart.\n"                              \
  "      --no-inline       Count inlined functions as part of their callers.\n" OWN_GLOBS_HELP   \
  "      --source          Put the source near the sampled lines into the HTML page.\n"          \
  "      --source-dir DIR  The same, and look here first for the files. May be repeated.\n"      \
  "\n"                                                                                           \
  "Text:\n"                                                                                      \
  "      --sort WHAT       self (default) or total. Or rows of comm, pid, tid, dso and sym, "    \
  "such\n"                                                                                       \
  "                        as comm,dso.\n"                                                       \
  "      --by WHAT         A row for each process (by name), pid, thread or module.\n"           \
  "  -n, --limit N         At most so many rows. 0 leaves nothing out. Default: 30\n"            \
  "      --tree            The call tree.\n"                                                     \
  "      --callers         The tree upside down: the hottest functions, with their callers.\n"   \
  "      --timeline        The activity over time, with each interval's top function.\n"         \
  "      --depth N         At most so many levels of a tree.\n"                                  \
  "      --min-percent N   Leave lighter calls out of a tree. Default: 0.5\n"                    \
  "      --function NAME   Its callers and callees, or with --lines its lines. NAME may lack "   \
  "its\n"                                                                                        \
  "                        scope and parameters, or be a glob.\n"                                \
  "      --full-names      Do not shorten C++ and Rust names.\n"                                 \
  "      --no-children     As in perf: the same as --sort self.\n"                               \
  "      --stdio           As in perf. It changes nothing.\n"                                    \
  "\n"                                                                                           \
  "Filters:\n" INPUT_HELP                                                                        \
  "                        A heap profile has space (not freed; the default), alloc_space,\n"    \
  "                        objects, alloc_objects and temporary_objects. A wall-clock profile\n" \
  "                        has wall-clock, on-cpu and off-cpu.\n"                                \
  "      --suppress TEXT   Leave out stacks with this in the name of a function, file or "       \
  "module.\n"                                                                                    \
  "      --suppressions FILE\n"                                                                  \
  "                        The same for each line of a file, such as leak:cache_fill.\n"

static const char report_help[] =
    "Usage: tperf report [OPTION]... [TRACE]...\n"
    "\n"
    "Shows the callstacks of Perfetto traces, added up: by default the hottest lines and "
    "functions.\n"
    "The default TRACE is " DEFAULT_TRACE
    ", and - is the standard input. It may be compressed.\n"
    "\n"
    "      --diff OLD        Show what changed since another trace. May be repeated, or be a\n"
    "                        glob such as old*.pftrace.\n"
    "\n" OUTPUT_HELP
    "\n"
    "Examples:\n"
    "  tperf report --tree\n"
    "  tperf report --function parse_line --callers\n"
    "  tperf report --by pid build.pftrace\n"
    "  tperf report new.pftrace --diff old.pftrace -o changes.html\n";

static const char diff_help[] =
    "Usage: tperf diff [OPTION]... OLD... [NEW]...\n"
    "\n"
    "Shows what changed between two traces. The default NEW is " DEFAULT_TRACE
    ".\n"
    "\n" OUTPUT_HELP
    "\n"
    "Example:\n"
    "  tperf diff before.pftrace after.pftrace\n";

enum {
  DIFF = FIRST_OWN_OPTION,
  WEIGHT,
  GROUP,
  FRAMES,
  LINES,
  NO_INLINE,
  SORT,
  BY,
  TREE,
  CALLERS,
  TIMELINE,
  SOURCE,
  SOURCE_DIR,
  DEPTH,
  MIN_PERCENT,
  FUNCTION,
  FULL_NAMES,
  NO_CHILDREN,
  STDIO,
  SUPPRESS,
  SUPPRESSIONS,
  MINE
};

static const struct option flags[] = {{"format", required_argument, NULL, 'f'},
                                      {"out", required_argument, NULL, 'o'},
                                      {"output", required_argument, NULL, 'o'},
                                      {"diff", required_argument, NULL, DIFF},
                                      {"weight", required_argument, NULL, WEIGHT},
                                      {"group", required_argument, NULL, GROUP},
                                      {"frames", required_argument, NULL, FRAMES},
                                      {"lines", no_argument, NULL, LINES},
                                      {"no-inline", no_argument, NULL, NO_INLINE},
                                      {"sort", required_argument, NULL, SORT},
                                      {"by", required_argument, NULL, BY},
                                      {"limit", required_argument, NULL, 'n'},
                                      {"tree", no_argument, NULL, TREE},
                                      {"callers", no_argument, NULL, CALLERS},
                                      {"timeline", no_argument, NULL, TIMELINE},
                                      {"source", no_argument, NULL, SOURCE},
                                      {"source-dir", required_argument, NULL, SOURCE_DIR},
                                      {"depth", required_argument, NULL, DEPTH},
                                      {"min-percent", required_argument, NULL, MIN_PERCENT},
                                      {"function", required_argument, NULL, FUNCTION},
                                      {"full-names", no_argument, NULL, FULL_NAMES},
                                      {"no-children", no_argument, NULL, NO_CHILDREN},
                                      {"stdio", no_argument, NULL, STDIO},
                                      {"suppress", required_argument, NULL, SUPPRESS},
                                      {"suppressions", required_argument, NULL, SUPPRESSIONS},
                                      {"mine", required_argument, NULL, MINE},
                                      INPUT_FLAGS,
                                      {"help", no_argument, NULL, 'h'},
                                      SHORT_FORM("fr", required_argument, FROM),
                                      SHORT_FORM("fu", required_argument, FUNCTION),
                                      SHORT_FORM("d", required_argument, DIFF),
                                      SHORT_FORM("s", required_argument, SORT),
                                      SHORT_FORM("so", required_argument, SORT),
                                      SHORT_FORM("ti", required_argument, THREAD),
                                      SHORT_FORM("m", required_argument, MIN_PERCENT),
                                      SHORT_FORM("mi", required_argument, MIN_PERCENT),
                                      SHORT_FORM("min", required_argument, MIN_PERCENT),
                                      SHORT_FORMS_OF_NO_INLINE,
                                      {0}};

static double take_percent(const struct arguments *arguments) {
  char *end;
  double percent = strtod(optarg, &end);
  if (end != optarg && !*end && percent >= 0 && percent <= 100) return percent;
  arguments_fail(arguments, "%s is '%s'; give a number from 0 to 100", arguments->flag, optarg);
}

static void take_sort(struct report_options *options, const struct arguments *arguments) {
  enum { ORDERS = 2 };
  static const char *const keys[] = {"self", "total", "comm",   "pid", "tid",
                                     "dso",  "sym",   "symbol", NULL};
  static const enum view_column columns[] = {COLUMN_COMM,   COLUMN_PID,      COLUMN_THREAD,
                                             COLUMN_MODULE, COLUMN_FUNCTION, COLUMN_FUNCTION};
  enum view_column *chosen = options->input.view.columns;
  for (char *rest = optarg; rest;) {
    optarg = strsep(&rest, ",");
    int key = arguments_choice(arguments, keys), place = 0;
    while (key >= ORDERS && chosen[place] && chosen[place] != columns[key - ORDERS]) place++;
    if (key >= ORDERS) chosen[place] = columns[key - ORDERS];
    if (key < ORDERS) options->order = ORDER_BY_SELF + key;
  }
}

static void take_text_option(struct report_options *options, const struct arguments *arguments,
                             int option) {
  static const char *const rows[] = {"process", "pid", "thread", "module", NULL};
  if (option == SORT) take_sort(options, arguments);
  if (option == NO_CHILDREN) options->order = ORDER_BY_SELF;
  if (option == BY)
    *options->input.view.columns = COLUMN_PROCESS + arguments_choice(arguments, rows);
  if (option == 'n') options->style.max_rows = arguments_number(arguments, 0, UINT32_MAX);
  if (option == TREE) options->shows_tree = true;
  if (option == CALLERS) options->shows_callers = true;
  if (option == TIMELINE) options->shows_timeline = true;
  if (option == DEPTH) options->style.max_depth = arguments_number(arguments, 1, UINT32_MAX);
  if (option == MIN_PERCENT) options->style.min_percent = take_percent(arguments);
  if (option == FUNCTION) options->input.function = optarg;
  if (option == FULL_NAMES) options->style.max_name_bytes = 0;
}

static void take_option(struct report_options *options, const struct arguments *arguments,
                        int option) {
  static const char *const formats[] = {"text", "folded", "pprof", "html", NULL},
                           *const weights[] = {"samples", "event", NULL},
                           *const groups[] = {"none", "process", "thread", "state",
                                              "pid",  "tid",     NULL};
  struct input_options *input = &options->input;
  if (option == 'f') options->format = arguments_choice(arguments, formats);
  if (option == 'o') options->output = optarg;
  if (option == WEIGHT) input->weight = arguments_choice(arguments, weights);
  if (option == GROUP) input->view.group = arguments_choice(arguments, groups);
  if (option == FRAMES) input->view.frames = arguments_choice(arguments, view_frames_names);
  if (option == MINE) own_globs_take(&options->own_globs, arguments);
  if (option == LINES) input->view.by_line = true;
  if (option == NO_INLINE) input->view.hides_inlined = true;
  if (option == SUPPRESS) suppression_options_take_pattern(&input->suppressions, arguments);
  if (option == SUPPRESSIONS) suppression_options_take_file(&input->suppressions, arguments);
  if (option == SOURCE || option == SOURCE_DIR) options->embeds_source = true;
  if (option == SOURCE_DIR)
    arguments_folder(arguments, options->source_folders, sizeof options->source_folders);
  if (option == 'p' || option == THREAD || option == FROM || option == TO || option == SUPPRESS ||
      option == SUPPRESSIONS) {
    size_t used = strlen(options->filters);
    snprintf(options->filters + used, sizeof options->filters - used, "%s%s %s", used ? " " : "",
             arguments->flag, optarg);
  }
  take_text_option(options, arguments, option);
  input_options_take(input, arguments, option);
}

static enum report_format format_of(const char *path) {
  if (!fnmatch("*.htm?(l)", path, FNM_EXTMATCH | FNM_CASEFOLD)) return REPORT_HTML;
  if (!fnmatch("*.@(pprof|pb.gz)", path, FNM_EXTMATCH)) return REPORT_PPROF;
  return fnmatch("*.folded", path, 0) ? REPORT_TEXT : REPORT_FOLDED;
}

static const char *find_conflict(const struct report_options *options) {
  bool has_rows = *options->input.view.columns,
       has_calls = options->shows_tree || options->shows_callers || options->input.function;
  if (options->format && (has_calls || has_rows))
    return "--tree, --callers, --depth, --function, --by and the rows of --sort are for text; "
           "remove them";
  if (options->embeds_source && options->format != REPORT_HTML)
    return "--source and --source-dir are for the HTML page; add -o page.html";
  if (options->shows_timeline && (options->format || has_calls || has_rows ||
                                  options->old_traces.count || options->input.view.group))
    return "--timeline is a report of its own, in text, of one profile; remove the other choices";
  if (options->shows_tree && (options->input.function || options->shows_callers))
    return options->input.function ? "--tree and --function are two reports; give one"
                                   : "--tree and --callers are two reports; give one";
  if (has_rows && has_calls)
    return "--by and the rows of --sort show no calls; remove them, or use --group";
  if (options->shows_callers && options->input.view.group)
    return "--callers cannot be grouped; choose with -p or --thread";
  if (options->format == REPORT_PPROF && options->old_traces.count)
    return "pprof holds one profile; write each, and use pprof -diff_base";
  return NULL;
}

// The value of each --diff and the traces that directly follow it, with a null after them.
typedef trace_paths old_runs;

static void take_old_run(old_runs *runs, const struct arguments *arguments) {
  input_options_add_trace(runs, arguments, optarg);
  for (; optind < arguments->count && *arguments->words[optind] != '-'; optind++)
    input_options_add_trace(runs, arguments, arguments->words[optind]);
  input_options_add_trace(runs, arguments, NULL);
}

static void take_sides(struct report_options *options, const struct arguments *arguments,
                       char **words, size_t count, size_t old) {
  options->has_guessed_sides |= old > 1;
  for (size_t i = 0; i < count; i++)
    input_options_add_trace(i < old ? &options->old_traces : &options->input.traces, arguments,
                            words[i]);
}

// A new trace is an operand, or else the last that follows any --diff.
static const char *find_new_trace(const struct report_options *options,
                                  const struct arguments *arguments, const old_runs *runs,
                                  size_t after) {
  if (options->input.traces.count) return *options->input.traces.items;
  if (optind < arguments->count) return arguments->words[optind];
  for (size_t i = runs->count - 1; i > after + 1; i--)
    if (runs->items[i] && runs->items[i - 1]) return runs->items[i];
  return NULL;
}

static void sort_old_runs(struct report_options *options, const struct arguments *arguments,
                          const old_runs *runs) {
  for (size_t start = 0, count; start < runs->count; start += count + 1) {
    char **words = runs->items + start;
    for (count = 0; words[count];) count++;
    const char *new_trace = find_new_trace(options, arguments, runs, start + count);
    take_sides(options, arguments, words, count, diff_sides_count_old(words, count, new_trace));
  }
}

static void take_operands_of_diff(struct report_options *options,
                                  const struct arguments *arguments) {
  char **words = arguments->words + optind;
  size_t count = arguments->count - optind;
  size_t old = count > 2 ? diff_sides_count_old(words, count, NULL) : 1;
  if (!count || (old == 1 && count > 2 && !diff_sides_are_alike(words + 1, count - 1, *words)))
    arguments_fail(arguments,
                   "give the old trace, and then the new one; for several, use `tperf report "
                   "NEW... --diff OLD --diff OLD`");
  take_sides(options, arguments, words, count, old);
  optind = arguments->count;
}

void report_options_parse(struct report_options *options, int argc, char **argv, bool is_diff) {
  struct arguments arguments = {argc, argv, ":f:o:n:h" INPUT_LETTERS, flags,
                                .help = is_diff ? diff_help : report_help};
  struct input_options *input = &options->input;
  options->output = "-";
  options->style =
      (struct text_style){.max_rows = 30, .min_percent = 0.5, .max_name_bytes = USUAL_NAME_BYTES};
  old_runs runs = {0};
  bool has_format = false, has_frames = false, has_weight = false;
  for (int option; (option = arguments_next(&arguments)) != -1;) {
    take_option(options, &arguments, option);
    if (option == DIFF) take_old_run(&runs, &arguments);
    has_format |= option == 'f';
    has_frames |= option == FRAMES;
    has_weight |= option == WEIGHT;
  }
  if (is_diff) take_operands_of_diff(options, &arguments);
  sort_old_runs(options, &arguments, &runs);
  VECTOR_FREE(&runs);
  input_options_finish(input, &arguments);
  if (!has_format) options->format = format_of(options->output);
  bool is_for_people = options->format == REPORT_TEXT || options->format == REPORT_HTML;
  if (!has_frames && !is_for_people) input->view.frames = FRAMES_ALL;
  if (!has_weight)
    input->weight = options->format == REPORT_FOLDED ? WEIGHT_SAMPLES_BUT_FOR_WAITS : WEIGHT_EVENT;
  if (options->style.max_depth && !options->shows_tree) options->shows_callers = true;
  if (input->view.columns[0] == COLUMN_FUNCTION && !input->view.columns[1]) {
    input->view.columns[0] = COLUMN_NONE;
    options->order = options->order ?: ORDER_BY_SELF;
  }
  input->view.own_globs = own_globs_for_view(&options->own_globs);
  input->view.is_tidy = is_for_people;
  input->suppressions.hides_runtimes = is_for_people && options->style.max_rows;
  input->reading.by_thread |= input->view.group || options->format != REPORT_FOLDED;
  if (options->shows_timeline)
    input->reading.timeline_intervals = format_timeline_intervals(&options->style);
  if (options->format == REPORT_HTML && !options->old_traces.count)
    input->reading.timeline_intervals = MAX_INTERVALS;
  const char *conflict = find_conflict(options);
  if (conflict) arguments_fail(&arguments, "%s", conflict);
}
