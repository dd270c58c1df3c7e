#include "src/cli/report_options.h"

#include <fnmatch.h>

#include "src/cli/arguments.h"
#include "src/cli/commands.h"

static const char help[] =
    "Usage: tperf report [OPTION]... [TRACE]\n"
    "\n"
    "Shows the callstacks of a Perfetto trace, which may be compressed. The default TRACE "
    "is\n" DEFAULT_TRACE
    ", and - is the standard input.\n"
    "\n"
    "Output:\n"
    "  -f, --format FORMAT   text, html (a flame graph), folded or pprof. By default it follows "
    "the\n"
    "                        extension of -o: .html, .folded, .pprof or .pb.gz; otherwise text.\n"
    "  -o, --out FILE        Default: the standard output\n"
    "      --diff OLD        Show what changed since another trace.\n"
    "      --weight WHAT     samples or event. Default: event, but samples for folded on-CPU "
    "stacks\n"
    "      --group WHAT      Put each stack under its process, its thread, or its state,\n"
    "                        which is running or waiting.\n"
    "      --frames WHICH    language, which folds a runtime's own frames away, native or all.\n"
    "                        Default: language, but all for folded and pprof\n"
    "      --lines           Keep a function's source lines apart.\n"
    "      --no-inline       Count inlined functions as part of their callers.\n"
    "\n"
    "Text, which by default lists the hottest functions:\n"
    "      --sort WHAT       self (default) or total.\n"
    "  -n, --limit N         At most so many rows, or with 0 all. Default: 30\n"
    "      --tree            The call tree.\n"
    "      --min-percent N   Leave lighter calls out of the tree. Default: 0.5\n"
    "      --function NAME   Its callers and callees, or with --lines its lines.\n"
    "\n"
    "Filters:\n"
    "  -p, --process WHICH   A pid, or a glob for the name.\n"
    "      --thread WHICH    A tid, or a glob for the name.\n"
    "      --from TIME       Since the start of the trace, such as 1.5s.\n"
    "      --to TIME\n"
    "  -e, --event NAME      One of the trace's events or followers. A heap profile has space "
    "(not\n"
    "                        freed; the default), alloc_space, objects and alloc_objects.\n"
    "                        A wall-clock profile has wall-clock, on-cpu and off-cpu.\n"
    "\n"
    "Examples:\n"
    "  tperf report --tree\n"
    "  tperf report --function parse_line\n"
    "  tperf report new.pftrace --diff old.pftrace -o changes.html\n";

enum {
  DIFF = 256,
  WEIGHT,
  GROUP,
  FRAMES,
  LINES,
  NO_INLINE,
  SORT,
  TREE,
  MIN_PERCENT,
  FUNCTION,
  THREAD,
  FROM,
  TO
};

static const struct option flags[] = {{"format", required_argument, NULL, 'f'},
                                      {"out", required_argument, NULL, 'o'},
                                      {"output", required_argument, NULL, 'o'},
                                      {"input", required_argument, NULL, 'i'},
                                      {"diff", required_argument, NULL, DIFF},
                                      {"weight", required_argument, NULL, WEIGHT},
                                      {"group", required_argument, NULL, GROUP},
                                      {"frames", required_argument, NULL, FRAMES},
                                      {"lines", no_argument, NULL, LINES},
                                      {"no-inline", no_argument, NULL, NO_INLINE},
                                      {"sort", required_argument, NULL, SORT},
                                      {"limit", required_argument, NULL, 'n'},
                                      {"tree", no_argument, NULL, TREE},
                                      {"min-percent", required_argument, NULL, MIN_PERCENT},
                                      {"function", required_argument, NULL, FUNCTION},
                                      {"process", required_argument, NULL, 'p'},
                                      {"pid", required_argument, NULL, 'p'},
                                      {"thread", required_argument, NULL, THREAD},
                                      {"tid", required_argument, NULL, THREAD},
                                      {"from", required_argument, NULL, FROM},
                                      {"to", required_argument, NULL, TO},
                                      {"event", required_argument, NULL, 'e'},
                                      {"help", no_argument, NULL, 'h'},
                                      SHORT_FORM("fr", required_argument, FROM),
                                      {0}};

static double take_percent(const struct arguments *arguments) {
  char *end;
  double percent = strtod(optarg, &end);
  if (end != optarg && !*end && percent >= 0 && percent <= 100) return percent;
  arguments_fail(arguments, "%s is '%s'; give a number from 0 to 100", arguments->flag, optarg);
}

static void take_option(struct report_options *options, const struct arguments *arguments,
                        int option) {
  static const char *const formats[] = {"text", "folded", "pprof", "html", NULL},
                           *const weights[] = {"samples", "event", NULL},
                           *const groups[] = {"none", "process", "thread", "state", NULL},
                           *const orders[] = {"self", "total", NULL};
  if (option == 'f') options->format = arguments_choice(arguments, formats);
  if (option == 'o') options->output = optarg;
  if (option == 'i') options->inputs[SIDE_NEW] = optarg;
  if (option == DIFF) options->inputs[SIDE_OLD] = optarg;
  if (option == WEIGHT) options->weight = arguments_choice(arguments, weights);
  if (option == GROUP) options->view.group = arguments_choice(arguments, groups);
  if (option == FRAMES) options->view.frames = arguments_choice(arguments, view_frames_names);
  if (option == LINES) options->view.by_line = true;
  if (option == NO_INLINE) options->view.hides_inlined = true;
  if (option == SORT) options->sorts_by_total = arguments_choice(arguments, orders);
  if (option == 'n') options->style.max_rows = arguments_number(arguments, 0, UINT32_MAX);
  if (option == TREE) options->shows_tree = true;
  if (option == MIN_PERCENT) options->style.min_percent = take_percent(arguments);
  if (option == FUNCTION) options->function = optarg;
  if (option == 'p') options->view.process = optarg;
  if (option == THREAD) options->view.thread = optarg;
  if (option == FROM) options->reading.from_ns = arguments_time_ns(arguments);
  if (option == TO) options->reading.to_ns = arguments_time_ns(arguments) ?: 1;
  if (option == 'e') options->reading.event = optarg;
}

static enum report_format format_of(const char *path) {
  if (!fnmatch("*.htm?(l)", path, FNM_EXTMATCH | FNM_CASEFOLD)) return REPORT_HTML;
  if (!fnmatch("*.@(pprof|pb.gz)", path, FNM_EXTMATCH)) return REPORT_PPROF;
  return fnmatch("*.folded", path, 0) ? REPORT_TEXT : REPORT_FOLDED;
}

struct report_options report_options_parse(int argc, char **argv) {
  struct arguments arguments = {argc, argv, ":f:o:i:n:p:e:h", flags, .help = help};
  struct report_options options = {{DEFAULT_TRACE},
                                   "-",
                                   .weight = WEIGHT_BY_FORMAT,
                                   .style = {.max_rows = 30, .min_percent = 0.5}};
  bool has_format = false, has_frames = false;
  for (int option; (option = arguments_next(&arguments)) != -1;) {
    take_option(&options, &arguments, option);
    has_format |= option == 'f';
    has_frames |= option == FRAMES;
  }
  options.inputs[SIDE_NEW] = arguments_operand(&arguments, options.inputs[SIDE_NEW]);
  if (!has_format) options.format = format_of(options.output);
  if (!has_frames && (options.format == REPORT_FOLDED || options.format == REPORT_PPROF))
    options.view.frames = FRAMES_ALL;
  options.reading.by_thread = options.view.process || options.view.thread || options.view.group ||
                              options.format == REPORT_PPROF;

  if (options.format && (options.shows_tree || options.function))
    arguments_fail(&arguments, "--tree and --function are for text; remove them");
  if (options.shows_tree && options.function)
    arguments_fail(&arguments, "--tree and --function are two reports; give one");
  if (options.format == REPORT_PPROF && options.inputs[SIDE_OLD])
    arguments_fail(&arguments, "pprof holds one profile; write each, and use pprof -diff_base");
  if (options.reading.to_ns && options.reading.to_ns <= options.reading.from_ns)
    arguments_fail(&arguments, "--to is not after --from; give a later time");
  return options;
}
