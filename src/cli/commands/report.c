// tperf report and tperf diff: read traces, and write them in one of the formats.
#include <errno.h>

#include "src/base/log.h"
#include "src/base/own_labels.h"
#include "src/cli/commands/commands.h"
#include "src/cli/options/diff_sides.h"
#include "src/cli/options/input_options.h"
#include "src/cli/options/shared_flags.h"
#include "src/report/text/text.h"
#include "src/session/output_file.h"

static const char options_help[] = DIFF_HELP
    "Output:\n"
    "  -f, --format FORMAT   See below. By default it follows the extension of -o, or is text.\n"
    "  -o, --out FILE        Default: the standard output\n"
    "      --weight WHAT     samples or event. Default: event, but samples for folded on-CPU "
    "stacks\n"
    "      --group WHAT      Put each stack under the name of its process or thread, under its "
    "pid\n"
    "                        or tid, under its state, which is running or waiting, or under\n"
    "                        its reason, such as lock, network or idle. Or under its host,\n"
    "                        container, unit or label:KEY.\n"
    "      --wakers          Replace each wait's stack with that of the thread which ended it.\n"
    "                        The filters and --function then choose the waits.\n"
    "      --frames WHICH    language, which folds a runtime's own frames away, native or all.\n"
    "                        Default: language, but all for folded and pprof\n"
    "      --lines           Keep a function's source lines apart.\n"
    "      --no-inline       Count inlined functions as part of their callers.\n" OWN_GLOBS_HELP
    "      --source          Put the source near the sampled lines into the HTML page.\n"
    "      --source-dir DIR  The same, and look here first for the files. May be repeated.\n"
    "\n"
    "Text:\n"
    "      --sort WHAT       self (default) or total. Or rows of comm, pid, tid, dso and sym, "
    "such\n"
    "                        as comm,dso.\n"
    "      --by WHAT         A row for each process (by name), pid, thread, module, host,\n"
    "                        container, unit or label:KEY.\n"
    "  -n, --limit N         At most so many rows. 0 leaves nothing out. Default: 30\n"
    "      --tree            The call tree.\n"
    "      --callers         The tree upside down: the hottest functions, with their callers.\n"
    "      --timeline        The activity over time, with each interval's top function.\n"
    "      --slowest         The longest stretches of work between two waits, and the longest\n"
    "                        waits that are not idle.\n"
    "      --depth N         At most so many levels of a tree.\n"
    "      --min-percent N   Leave lighter calls out of a tree. Default: 0.5\n"
    "      --function NAME   Its callers and callees, or with --lines its lines. NAME may lack "
    "its\n"
    "                        scope and parameters, or be a glob.\n"
    "      --full-names      Do not shorten C++ and Rust names.\n"
    "      --no-children     As in perf: the same as --sort self.\n"
    "      --stdio           As in perf. It changes nothing.\n"
    "\n"
    "Filters:\n" INPUT_HELP
    "                        A heap profile has space (not freed; the default), alloc_space,\n"
    "                        objects, alloc_objects and temporary_objects. A wall-clock profile\n"
    "                        has wall-clock, on-cpu and off-cpu.\n"
    "      --suppress TEXT   Leave out stacks with this in the name of a function, file or "
    "module.\n"
    "      --suppressions FILE\n"
    "                        The same for each line of a file, such as leak:cache_fill.\n"
    "\n"
    "Formats:\n";

static const char report_help[] =
    "Usage: tperf report [OPTION]... [TRACE]...\n"
    "\n"
    "Shows the callstacks of Perfetto traces, added up: by default the hottest lines and "
    "functions.\n"
    "The default TRACE is " DEFAULT_TRACE
    ", and - is the standard input. It may be compressed.\n"
    "It may also be a folder of traces, pprof, folded stacks or the text of `perf script`.\n"
    "\n"
    "      --diff OLD        Show what changed since another trace. May be repeated, or be a\n"
    "                        glob such as old*.pftrace.\n"
    "\n";
static const char report_examples[] =
    "\n"
    "Examples:\n"
    "  tperf report --tree\n"
    "  tperf report --function parse_line --callers\n"
    "  tperf report --by pid build.pftrace\n"
    "  tperf report new.pftrace --diff old.pftrace -o changes.html\n";

static const char diff_help[] =
    "Usage: tperf diff [OPTION]... OLD... [NEW]...\n"
    "       tperf diff [OPTION]... --old TRACE... --new TRACE...\n"
    "\n"
    "Shows what changed between two traces. The default NEW is " DEFAULT_TRACE
    ".\n"
    "\n";
static const char diff_examples[] =
    "\n"
    "Examples:\n"
    "  tperf diff before.pftrace after.pftrace\n"
    "  tperf diff --fail-above 5% --old base/ --new head/ -o changes.md\n"
    "  tperf diff --old-from 9:00 --old-to 10:00 --from 14:30 --to 14:35 /var/lib/tperf\n";

struct report_command {
  struct report report;
  const struct report_format *format;
  const char *output;
  own_globs own_globs;
  struct diff_sides sides;
};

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
  enum view_column *chosen = options->view.columns;
  for (char *rest = optarg; rest;) {
    optarg = strsep(&rest, ",");
    int key = arguments_choice(arguments, keys), place = 0;
    while (key >= ORDERS && chosen[place] && chosen[place] != columns[key - ORDERS]) place++;
    if (key >= ORDERS) chosen[place] = columns[key - ORDERS];
    if (key < ORDERS) options->order = ORDER_BY_SELF + key;
  }
}

// As arguments_choice. The last choices are the keys of labels, and any of those gives the first.
#define LABEL_CHOICES HOST_LABEL, CONTAINER_LABEL, UNIT_LABEL, "label:KEY", NULL
static int take_choice_or_label(struct view *view, const struct arguments *arguments,
                                const char *const *choices) {
  int first = 0;
  while (strcmp(choices[first], HOST_LABEL) != 0) first++;
  bool has_key = text_starts_with(optarg, "label:") && optarg[strlen("label:")];
  int choice = has_key ? first : arguments_choice(arguments, choices);
  if (choice < first) return choice;
  if (view->label_key) arguments_fail(arguments, "--group and --by both name a label; give one");
  view->label_key = optarg + (has_key ? strlen("label:") : 0);
  return first;
}

static void take_rows(struct view *view, const struct arguments *arguments) {
  static const char *const rows[] = {"process", "pid", "thread", "module", LABEL_CHOICES};
  static const enum view_column columns[] = {COLUMN_PROCESS, COLUMN_PID, COLUMN_THREAD,
                                             COLUMN_MODULE, COLUMN_LABEL};
  *view->columns = columns[take_choice_or_label(view, arguments, rows)];
}

static void take_text_option(struct report_options *options, const struct arguments *arguments) {
  if (arguments_is(arguments, "sort")) take_sort(options, arguments);
  if (arguments_is(arguments, "no-children")) options->order = ORDER_BY_SELF;
  if (arguments_is(arguments, "by")) take_rows(&options->view, arguments);
  options->has_limit |= arguments_is(arguments, "limit");
  if (arguments_is(arguments, "limit"))
    options->style.max_rows = arguments_number(arguments, 0, UINT32_MAX);
  if (arguments_is(arguments, "tree")) options->shows_tree = true;
  if (arguments_is(arguments, "callers")) options->shows_callers = true;
  if (arguments_is(arguments, "timeline")) options->shows_timeline = true;
  if (arguments_is(arguments, "slowest")) options->shows_slowest = true;
  if (arguments_is(arguments, "depth"))
    options->style.max_depth = arguments_number(arguments, 1, UINT32_MAX);
  if (arguments_is(arguments, "min-percent")) options->style.min_percent = take_percent(arguments);
  if (arguments_is(arguments, "function")) options->function = optarg;
  if (arguments_is(arguments, "full-names")) options->style.max_name_bytes = 0;
}

static const struct report_format *take_format(const struct arguments *arguments) {
  enum { MAX_FORMATS = 32 };
  const char *names[MAX_FORMATS + 1] = {0}, **next = names;
  for (const struct report_format *format = report_formats;
       format->name && next < names + MAX_FORMATS; format++)
    if (format->summary) *next++ = format->name;
  return report_format_named(names[arguments_choice(arguments, names)]);
}

static const char *make_help(bool is_diff, struct buffer *help) {
  buffer_format(help, "%s%s", is_diff ? diff_help : report_help, options_help);
  for (const struct report_format *format = report_formats; format->name; format++) {
    if (!format->summary) continue;
    buffer_append_format(help, "  %-22s%s", format->name, format->summary);
    for (const char *const *extension = format->extensions; *extension; extension++)
      buffer_append_format(help, extension == format->extensions ? " For -o *%s" : " or *%s",
                           *extension);
    buffer_append_format(help, "\n");
  }
  return buffer_append_format(help, "%s", is_diff ? diff_examples : report_examples);
}

static void take_option(struct report_command *command, const struct arguments *arguments) {
  static const char *const weights[] = {"samples", "event", NULL};
  static const char *const groups[] = {"none", "process", "thread", "state",
                                       "pid",  "tid",     "reason", LABEL_CHOICES};
  struct report_options *options = &command->report.options;
  if (arguments_is(arguments, "format")) command->format = take_format(arguments);
  if (arguments_is(arguments, "out")) command->output = optarg;
  if (arguments_is(arguments, "weight")) options->weight = arguments_choice(arguments, weights);
  options->has_weight |= arguments_is(arguments, "weight");
  if (arguments_is(arguments, "group"))
    options->view.group = take_choice_or_label(&options->view, arguments, groups);
  if (arguments_is(arguments, "wakers")) options->wants_wakers = true;
  if (arguments_is(arguments, "lines")) options->view.by_line = true;
  if (arguments_is(arguments, "source") || arguments_is(arguments, "source-dir"))
    options->embeds_source = true;
  if (arguments_is(arguments, "source-dir"))
    arguments_folder(arguments, options->source_folders, sizeof options->source_folders);
  if (arguments_is(arguments, "process") || arguments_is(arguments, "thread") ||
      arguments_is(arguments, "function") || arguments_is(arguments, "from") ||
      arguments_is(arguments, "to") || arguments_is(arguments, "suppress") ||
      arguments_is(arguments, "suppressions") || arguments_is(arguments, "label") ||
      arguments_is(arguments, HOST_LABEL) || arguments_is(arguments, CONTAINER_LABEL) ||
      arguments_is(arguments, UNIT_LABEL) || arguments_is(arguments, "old-from") ||
      arguments_is(arguments, "old-to")) {
    size_t used = strlen(options->filters);
    snprintf(options->filters + used, sizeof options->filters - used, "%s%s %s", used ? " " : "",
             arguments->flag, optarg);
  }
  shared_flags_take_globs(&command->own_globs, arguments);
  shared_flags_take_suppressions(&options->suppressions, arguments);
  take_text_option(options, arguments);
  input_options_take(options, arguments);
}

static const char *find_comparison_conflict(const struct report_options *options,
                                            const struct report_format *format) {
  if (options->has_gate && !format->is_for_people)
    return "--fail-above judges what text shows; give -f text, json, markdown or html";
  if (options->has_gate && (options->shows_tree || options->shows_callers))
    return "--fail-above has a table of its own; remove --tree, --callers and --depth";
  if (options->has_gate && options->function && *options->view.columns)
    return "--by and the rows of --sort have no functions; remove them, or --function";
  if (options->needs_comparison && (options->view.group || options->wants_wakers))
    return "this diff takes neither --group nor --wakers; use --by or a filter, or a diff in text "
           "with no gate";
  if (format->lacks_groups && options->view.group)
    return "this format has one table; use --by in place of --group";
  return NULL;
}

static const char *find_conflict(const struct report_options *options,
                                 const struct report_format *format) {
  bool has_subject =
      options->function && !options->wants_wakers && !options->shows_timeline && !options->has_gate;
  bool has_rows = *options->view.columns,
       has_calls = options->shows_tree || options->shows_callers || has_subject;
  if (!format->has_tables && (has_calls || (has_rows && !format->has_rows)))
    return "--tree, --callers, --depth, --function, --by and the rows of --sort are for text; "
           "remove them";
  if (options->embeds_source && !format->has_source)
    return "--source and --source-dir are for the HTML page; add -o page.html";
  if (options->shows_timeline && (!format->has_tables || has_calls || has_rows ||
                                  options->traces[SIDE_OLD].count || options->view.group))
    return "--timeline is a report of its own, in text, of one profile; remove the other choices";
  if (options->shows_slowest &&
      (!format->has_tables || has_calls || has_rows || options->traces[SIDE_OLD].count ||
       options->view.group || options->shows_timeline || options->wants_wakers))
    return "--slowest is a report of its own, in text, of one profile; remove the other choices";
  if (options->shows_timeline && options->wants_wakers)
    return "--timeline and --wakers are two reports; give one";
  if (options->shows_tree && (has_subject || options->shows_callers))
    return has_subject ? "--tree and --function are two reports; give one"
                       : "--tree and --callers are two reports; give one";
  if (has_rows && has_calls)
    return "--by and the rows of --sort show no calls; remove them, or use --group";
  if (options->shows_callers && options->view.group)
    return "--callers cannot be grouped; choose with -p or --thread";
  return options->traces[SIDE_OLD].count ? format->diff_refusal : NULL;
}

static void parse_options(struct report_command *command, int argc, char **argv, bool is_diff) {
  AUTO_BUFFER struct buffer help = {0};
  struct arguments arguments = {argc, argv, .help = make_help(is_diff, &help),
                                .more_flags = report_help};
  struct report_options *options = &command->report.options;
  command->output = "-";
  options->style =
      (struct text_style){.max_rows = 30, .min_percent = 0.5, .max_name_bytes = USUAL_NAME_BYTES};
  command->sides.options = options;
  while (arguments_next(&arguments)) {
    take_option(command, &arguments);
    diff_sides_take(&command->sides, &arguments);
  }
  diff_sides_finish(&command->sides, &arguments, is_diff);
  command->format = command->format ?: report_format_of_path(command->output);
  if (!command->format)
    arguments_fail(&arguments,
                   "no format has the extension of %s; give one of .txt, .html, .json, .md, "
                   ".folded and .pb.gz, or choose with -f",
                   command->output);
  if (options->style.max_depth && !options->shows_tree) options->shows_callers = true;
  input_options_finish(options, &arguments, command->format);
  if (options->view.columns[0] == COLUMN_FUNCTION && !options->view.columns[1]) {
    options->view.columns[0] = COLUMN_NONE;
    options->order = options->order ?: ORDER_BY_SELF;
  }
  options->view.own_globs = own_globs_for_view(&command->own_globs);
  const char *conflict =
      find_conflict(options, command->format) ?: find_comparison_conflict(options, command->format);
  if (conflict) arguments_fail(&arguments, "%s", conflict);
}

static bool run(struct report_command *command, struct error *error) {
  struct report_options *options = &command->report.options;
  AUTO_BUFFER struct buffer names = {0};
  // The formats for people name the traces themselves.
  if (command->sides.are_guessed && !command->format->is_for_people)
    log_line("by their names, the old traces are %s",
             trace_paths_describe(&options->traces[SIDE_OLD], true, &names));
  AUTO_OUTPUT_FILE struct output_file output = {0};
  if (!report_read(&command->report, error) ||
      !trace_paths_check_output(&options->traces[SIDE_NEW], command->output, error) ||
      !trace_paths_check_output(&options->traces[SIDE_OLD], command->output, error) ||
      !output_file_open(&output, command->output, 0666, error))
    return false;
  if (command->format->needs_file && isatty(output.fd))
    return error_set(error, "this format is not for a terminal; give -o FILE");

  AUTO_CLOSE int fd = dup(output.fd);
  FILE *out = options->style.out = fdopen(fd, "w");
  if (!out) return output_file_fail(&output, fd < 0 ? EMFILE : ENOMEM, error);
  take_fd(&fd);
  options->style.has_color = arguments_allow_color(out);
  bool is_complete = command->format->write(&command->report, error), has_failed = ferror(out);
  if (fclose(out) || has_failed) return output_file_fail(&output, errno, error);
  return is_complete && output_file_publish(&output, error);
}

static int run_command(int argc, char **argv, bool is_diff) {
  struct report_command command = {0};
  struct error error;
  parse_options(&command, argc, argv, is_diff);
  bool is_done = run(&command, &error);
  const struct comparison *comparison = &command.report.comparison;
  int status = exit_status_of(is_done, &error) ?: (int)comparison->gate.verdict;
  AUTO_BUFFER struct buffer verdict = {0};
  if (is_done && comparison->has_gate &&
      (command.format != report_formats || strcmp(command.output, "-") != 0))
    log_line("%s", text_of_verdict(comparison, &verdict));
  report_deinit(&command.report);
  return status;
}

int report_main(int argc, char **argv) { return run_command(argc, argv, false); }

int diff_main(int argc, char **argv) { return run_command(argc, argv, true); }
