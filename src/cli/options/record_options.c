#include "src/cli/options/record_options.h"

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/text.h"
#include "src/cli/commands/commands.h"
#include "src/cli/options/arguments.h"
#include "src/profiling/capture/perf/cpu_choice.h"
#include "src/profiling/capture/perf/kernel_limits.h"
#include "src/profiling/process/proc_text.h"

#define TARGETS_HELP                                                                               \
  "Targets:\n"                                                                                     \
  "  -- COMMAND            Run it, and follow its descendants. Its exit status becomes ours.\n"    \
  "                        Beside another target, it only sets how long to record.\n"              \
  "  -p, --pid PID[,PID]   Running processes, with all their threads and descendants.\n"           \
  "                        A thread's id stands for that thread alone.\n"                          \
  "      --no-descendants  Record only the processes that -p names.\n"                             \
  "  -a, --all-cpus        Every process. This and the next two need root or CAP_PERFMON.\n"       \
  "      --cgroup NAME     A cgroup's path, or the name of a systemd unit or container.\n"         \
  "      --cmdline GLOB    Processes whose program matches, also those that start later.\n"        \
  "  -C, --cpu LIST        Only on these CPUs, such as 0-3,8. With no other target it means -a.\n" \
  "      --inherit         Put events on the target's tasks, even if we may use whole CPUs.\n"     \
  "\n"

#define EVENTS_HELP                                                                                \
  "Events:\n"                                                                                      \
  "  -F, --freq HZ         Samples a second on each CPU, or max. Default: 997; by stopping, 200\n" \
  "  -e, --event EVENT     One from `tperf list`, or several, such as a,b. Default: cpu-clock\n"   \
  "      --period N        Sample every Nth event, as -c N does too. Default for a tracepoint: "   \
  "1\n"                                                                                            \
  "      --filter TEXT     A filter for the tracepoint, such as 'prev_pid > 0'.\n"                 \
  "      --follower EVENT  Also read this counter at each sample. May be repeated.\n"              \
  "      --off-cpu         Show where threads wait, and for how long.\n"                           \
  "      --wall            Sample every thread, running or waiting, by the time that passes.\n"    \
  "  -c, --config FILE     Take the events from a Perfetto session config, or - for stdin.\n"      \
  "      --txt             That config is text, not binary.\n"                                     \
  "\n"                                                                                             \
  "Stacks:\n"                                                                                      \
  "  -k, --kernel          Include the kernel's frames.\n"                                         \
  "      --unwind MODE     dwarf (default), fp, kernel-fp or none.\n"                              \
  "      --call-graph HOW  As in perf: fp, dwarf or dwarf,BYTES. Its -g is accepted too.\n"        \
  "      --capture HOW     bpf, perf, or stop, which needs no privilege. Default: auto\n"          \
  "      --stack-bytes N   The most that a sample copies, up to 8M. Default: 1M, by perf 64K\n"    \
  "  -m, --ring-size N     Each CPU's room for samples, such as 8M. Default: from the rate\n"

static const char top_help[] =
    "Usage: tperf top [OPTION]... -- COMMAND [ARGUMENT]...\n"
    "       tperf top [OPTION]... -p PID | -a | --cgroup NAME | --cmdline GLOB\n"
    "\n"
    "Shows the hottest functions now, and keeps no file. With no target it means -a. The arrows "
    "and\n"
    "Enter open a function's callers, s sorts, the space bar pauses and q ends it. Into a pipe it\n"
    "prints a table each second.\n"
    "\n" TARGETS_HELP
    "Ending:\n"
    "  -t, --time TIME       Stop after a time such as 10s, and end the "
    "command.\n" ENDING_OPTIONS_HELP "\n" EVENTS_HELP
    "      --symbol-dir DIR  Also look here for debug files. May be repeated.\n"
    "      --no-runtimes     Leave out the frames of Python, Java and JavaScript.\n"
    "\n"
    "Examples:\n"
    "  tperf top -p 1234\n"
    "  sudo tperf top -k\n";

static const char help[] =
    "Usage: tperf record [OPTION]... -- COMMAND [ARGUMENT]...\n"
    "       tperf record [OPTION]... -p PID | -a | --cgroup NAME | --cmdline GLOB | -c CONFIG\n"
    "\n"
    "Samples callstacks into a Perfetto trace, until the target ends, -t passes or Ctrl-C.\n"
    "\n" TARGETS_HELP
    "Output:\n"
    "  -o, --out FILE        The trace, or - for the standard output. Default: " DEFAULT_TRACE
    "\n"
    "  -t, --time TIME       Stop after a time such as 500ms, 10s or 2m, and end the "
    "command.\n" ENDING_OPTIONS_HELP
    "      --rotate TIME     Start a new file this often, such as NAME.000002.pftrace.\n"
    "      --keep N          Remove all but the last N files of this recording.\n"
    "  -q, --quiet           Print no progress and no summary.\n" OWN_GLOBS_HELP "\n" EVENTS_HELP
    "      --symbol-dir DIR  Also look here for debug files. May be repeated.\n"
    "      --no-inline       Do not look up inlined functions and lines.\n"
    "      --no-runtimes     Leave out the frames of Python, Java and JavaScript.\n"
    "\n"
    "Examples:\n"
    "  tperf record -- make -j8\n"
    "  tperf record -p 1234 -t 10s -o server.pftrace\n"
    "  tperf record -e page-faults --period 100 -- ./load\n"
    "  sudo tperf record --off-cpu -k -- ./client\n";

enum { MIN_ROTATE_MS = 100 };

enum {
  CGROUP = 256,
  CMDLINE,
  INHERIT,
  NO_DESCENDANTS,
  PERIOD,
  FILTER,
  FOLLOWER,
  OFF_CPU,
  WALL,
  TXT,
  UNWIND,
  CALL_GRAPH,
  CAPTURE,
  STACK_BYTES,
  SYMBOL_DIR,
  WAIT,
  KILL_AFTER,
  ROTATE,
  KEEP,
  NO_INLINE,
  NO_RUNTIMES,
  MINE
};

static const struct option flags[] = {{"pid", required_argument, NULL, 'p'},
                                      {"all-cpus", no_argument, NULL, 'a'},
                                      {"cgroup", required_argument, NULL, CGROUP},
                                      {"cmdline", required_argument, NULL, CMDLINE},
                                      {"inherit", no_argument, NULL, INHERIT},
                                      {"no-descendants", no_argument, NULL, NO_DESCENDANTS},
                                      {"out", required_argument, NULL, 'o'},
                                      {"output", required_argument, NULL, 'o'},
                                      {"time", required_argument, NULL, 't'},
                                      {"wait", no_argument, NULL, WAIT},
                                      {"kill-after", required_argument, NULL, KILL_AFTER},
                                      {"rotate", required_argument, NULL, ROTATE},
                                      {"keep", required_argument, NULL, KEEP},
                                      {"quiet", no_argument, NULL, 'q'},
                                      {"mine", required_argument, NULL, MINE},
                                      {"freq", required_argument, NULL, 'F'},
                                      {"event", required_argument, NULL, 'e'},
                                      {"period", required_argument, NULL, PERIOD},
                                      {"filter", required_argument, NULL, FILTER},
                                      {"follower", required_argument, NULL, FOLLOWER},
                                      {"off-cpu", no_argument, NULL, OFF_CPU},
                                      {"config", required_argument, NULL, 'c'},
                                      {"wall", no_argument, NULL, WALL},
                                      {"txt", no_argument, NULL, TXT},
                                      {"kernel", no_argument, NULL, 'k'},
                                      {"unwind", required_argument, NULL, UNWIND},
                                      {"call-graph", required_argument, NULL, CALL_GRAPH},
                                      {"cpu", required_argument, NULL, 'C'},
                                      {"capture", required_argument, NULL, CAPTURE},
                                      {"stack-bytes", required_argument, NULL, STACK_BYTES},
                                      {"ring-size", required_argument, NULL, 'm'},
                                      {"symbol-dir", required_argument, NULL, SYMBOL_DIR},
                                      {"no-inline", no_argument, NULL, NO_INLINE},
                                      {"no-runtimes", no_argument, NULL, NO_RUNTIMES},
                                      {"help", no_argument, NULL, 'h'},
                                      SHORT_FORMS_OF_NO_INLINE,
                                      SHORT_FORM("k", no_argument, 'k'),
                                      SHORT_FORM("ke", no_argument, 'k'),
                                      SHORT_FORM("r", required_argument, 'm'),
                                      SHORT_FORM("ca", required_argument, CAPTURE),
                                      {0}};

// A comma between two slashes is of a PMU's terms.
static char *next_event(char **rest) {
  char *start = *rest, *end = start ? start + strcspn(start, ",/") : NULL;
  if (!end) return NULL;
  char *closing = *end == '/' ? strchr(end + 1, '/') : NULL;
  *rest = closing && memchr(end, '=', closing - end) ? closing : end;
  strsep(rest, ",");
  return start;
}

static void take_events(const struct arguments *arguments, struct event_text *events, size_t *count,
                        size_t limit) {
  struct error error;
  for (char *rest = optarg, *text; (text = next_event(&rest));) {
    if (*count == limit)
      arguments_fail(arguments, "%s names over %zu events; give fewer", arguments->flag, limit);
    if (!event_text_parse(&events[(*count)++], text, &error))
      arguments_fail(arguments, "%s", error.message);
  }
}

static void take_call_graph(struct record_options *options, const struct arguments *arguments) {
  static const char *const modes[] = {"dwarf", "fp", NULL};
  char *bytes = optarg;
  strsep(&bytes, ",");
  options->unwind = PB__UNWIND_MODE__UNWIND_DWARF + arguments_choice(arguments, modes);
  if (!bytes || options->unwind != PB__UNWIND_MODE__UNWIND_DWARF) return;
  optarg = bytes;
  options->overrides.stack_bytes =
      MAX(arguments_bytes(arguments, 1, MAX_STACK_OPTION), MIN_STACK_OPTION);
}

static void take_cpus(struct record_options *options, const struct arguments *arguments) {
  struct cpu_mask mask = {0};
  if (!cpu_choice_parse_list(optarg, &mask) || !mask.end)
    arguments_fail(arguments, "%s is '%s'; give CPUs by their numbers, such as 0-3,8",
                   arguments->flag, optarg);
  for (uint32_t number = 0; number < mask.end; number++)
    if (mask.has[number] && !VECTOR_PUSH(&options->cpus, number))
      arguments_fail(arguments, "there is no memory for the CPUs; give fewer");
}

// False if the option is none of those that a config replaces.
static bool take_sampling(struct record_options *options, const struct arguments *arguments,
                          int option) {
  static const char *const modes[] = {"none", "dwarf", "fp", "kernel-fp", NULL};
  if (option == 'F') {
    options->frequency = strcmp(optarg, "max") ? arguments_number(arguments, 1, NS_PER_S)
                                               : (uint64_t)kernel_setting("max_sample_rate");
  } else if (option == PERIOD) {
    options->period = arguments_number(arguments, 1, INT64_MAX);
  } else if (option == 'e') {
    take_events(arguments, options->events, &options->event_count, COUNT_OF(options->events));
  } else if (option == FOLLOWER) {
    take_events(arguments, options->followers, &options->follower_count,
                COUNT_OF(options->followers));
  } else if (option == CALL_GRAPH) {
    take_call_graph(options, arguments);
  } else if (option == 'C') {
    take_cpus(options, arguments);
  } else if (option == FILTER) {
    options->filter = optarg;
  } else if (option == OFF_CPU) {
    options->overrides.off_cpu = true;
  } else if (option == WALL) {
    options->overrides.wall = true;
  } else if (option == 'k') {
    options->kernel_frames = true;
  } else if (option == UNWIND) {
    options->unwind = PB__UNWIND_MODE__UNWIND_SKIP + arguments_choice(arguments, modes);
  } else if (option == 'm') {
    uint64_t bytes = arguments_bytes(arguments, 64 * KIB, 1024 * MIB);
    for (options->ring_pages = 1; 4 * KIB * options->ring_pages < bytes;) options->ring_pages *= 2;
  } else {
    return false;
  }
  return true;
}

static void take_target(struct record_options *options, const struct arguments *arguments,
                        int option) {
  bool has_memory = true;
  if (option == 'a') options->wants_all = true;
  if (option == INHERIT) options->wants_inherit = true;
  if (option == NO_DESCENDANTS) options->leaves_out_descendants = true;
  if (option == CMDLINE) has_memory = VECTOR_PUSH(&options->patterns, optarg);
  if (option == CGROUP) {
    if (options->cgroup || !*optarg)
      arguments_fail(arguments, "give --cgroup once, with a path or a unit's name");
    has_memory = (options->cgroup = perf_options_cgroup_pattern(optarg)) != NULL;
  }
  for (char *rest = option == 'p' ? optarg : NULL; rest;) {
    optarg = strsep(&rest, ",");
    has_memory &= VECTOR_PUSH(&options->pids, (int32_t)arguments_number(arguments, 1, INT32_MAX));
  }
  if (!has_memory) arguments_fail(arguments, "there is no memory for the targets; give fewer");
}

// -t is a time here, and a thread in perf. Nobody means a thread by a number as small as a usual
// time.
static void warn_if_thread(const char *time) {
  enum { MAX_USUAL_SECONDS = 60 };
  uint64_t number;
  AUTO_BUFFER struct buffer command = {0};
  if (text_to_number(time, &number) && number > MAX_USUAL_SECONDS &&
      file_read(&command, 1, "/proc/%s/cmdline", time) && command.size)
    log_line(
        "warning: -t %s is a time of %s seconds; to record the thread with that id, give -p %s",
        time, time, time);
}

// Replaces each thread's id among the pids by that of its process.
static bool find_threads(struct record_options *options) {
  AUTO_BUFFER struct buffer status = {0};
  VECTOR_EACH (id, &options->pids) {
    uint32_t group = *id;
    if (file_read(&status, 4 * KIB, "/proc/%d/status", *id))
      proc_parse_status_number((char *)status.data, "\nTgid:", 0, &group);
    int32_t pid = (int32_t)group;
    if (pid == *id) continue;
    bool is_known = pid_list_has((struct pid_list){options->pids.items, options->pids.count}, pid);
    if (!VECTOR_PUSH(&options->tids, *id) ||
        (!is_known && !VECTOR_PUSH(&options->partial_pids, pid)))
      return false;
    *id = is_known ? 0 : pid;
  }
  size_t kept = 0;
  VECTOR_EACH (id, &options->pids)
    if (*id) options->pids.items[kept++] = *id;
  options->pids.count = kept;
  return true;
}

static bool find_parents(struct record_options *options) {
  struct pid_list partial = {options->partial_pids.items, options->partial_pids.count};
  VECTOR_EACH (pid, &options->pids) {
    if (options->leaves_out_descendants || pid_list_has(partial, *pid)) continue;
    if (!VECTOR_PUSH(&options->parents, *pid)) return false;
  }
  return true;
}

static void take_other(struct record_options *options, const struct arguments *arguments,
                       int option) {
  if (option == 'o') options->output = optarg;
  if (option == WAIT) options->ending.waits_for_descendants = true;
  if (option == KILL_AFTER) options->ending.kill_after_ms = arguments_duration_ms(arguments);
  if (option == ROTATE) options->rotate_ms = arguments_duration_ms(arguments);
  if (option == KEEP) options->keep = arguments_number(arguments, 1, UINT32_MAX);
  if (option == 'q') options->is_quiet = true;
  if (option == MINE) own_globs_take(&options->own_globs, arguments);
  if (option == 'c') options->config_path = optarg;
  if (option == TXT) options->is_config_text = true;
  if (option == NO_INLINE) options->overrides.hides_inlined = true;
  if (option == NO_RUNTIMES) options->overrides.hides_runtimes = true;
  if (option == STACK_BYTES)
    options->overrides.stack_bytes = arguments_bytes(arguments, MIN_STACK_OPTION, MAX_STACK_OPTION);
  if (option == CAPTURE)
    options->overrides.capture = CAPTURE_AUTO + arguments_choice(arguments, capture_method_names);
  if (option == SYMBOL_DIR)
    arguments_folder(arguments, options->overrides.symbol_folders,
                     sizeof options->overrides.symbol_folders);
  if (option == 't') warn_if_thread(optarg);
  if (option == 't') options->duration_ms = arguments_duration_ms(arguments);
}

static const char *find_conflict(const struct record_options *options) {
  bool has_tracepoint = false;
  for (size_t i = 0; i < options->event_count; i++)
    has_tracepoint |= options->events[i].event.event_case == PB__FOLLOWER__EVENT_TRACEPOINT;
  if (!options->command && !options->config_path && !record_options_attach(options))
    return "there is nothing to record; give a command after --, or -p PID";
  if (!options->command && (options->ending.waits_for_descendants || options->ending.kill_after_ms))
    return "--wait and --kill-after are for a command that we run; give one after --";
  if (options->keep && !options->rotate_ms) return "--keep is for the files of --rotate; add that";
  if (options->rotate_ms && options->rotate_ms < MIN_ROTATE_MS)
    return "--rotate is under 100ms; give a longer time";
  if (options->rotate_ms &&
      (!strcmp(options->output, "-") || text_starts_with(options->output, "/dev/std")))
    return "--rotate makes files; give a name for them with -o";
  if (options->frequency && options->period) return "-F and --period both set the rate; give one";
  if (options->is_config_text && !options->config_path)
    return "--txt describes a config; add -c FILE";
  if (options->filter && !has_tracepoint) return "--filter is for a tracepoint; add one with -e";
  if (options->overrides.off_cpu &&
      (options->frequency || options->period || options->event_count || options->follower_count)) {
    return "--off-cpu chooses its own event; remove -F, -e, --period and --follower";
  }
  if (options->unwind == PB__UNWIND_MODE__UNWIND_SKIP && options->overrides.off_cpu &&
      !options->kernel_frames)
    return "--off-cpu needs stacks; add -k, or remove --unwind none";
  if (options->overrides.wall &&
      (options->overrides.off_cpu || options->event_count || options->follower_count))
    return "--wall chooses its own events; remove --off-cpu, -e and --follower";
  if (options->unwind == PB__UNWIND_MODE__UNWIND_SKIP && options->overrides.wall &&
      !options->kernel_frames)
    return "--wall needs stacks; add -k, or remove --unwind none";
  if (options->overrides.capture == CAPTURE_STOP && (options->wants_inherit || options->ring_pages))
    return "--inherit and -m are for perf events; remove them, or --capture stop";
  if (options->leaves_out_descendants && !options->pids.count)
    return "--no-descendants is for -p; add that, or remove it";
  if (options->wants_all && (options->pids.count || options->patterns.count || options->cgroup))
    return "-a takes in every process; remove it or the other targets";
  if (options->wants_inherit && (options->wants_all || options->patterns.count || options->cgroup ||
                                 !(options->command || options->pids.count))) {
    return "--inherit follows a command or -p, and no other target; remove it";
  }
  return NULL;
}

void record_options_parse(struct record_options *options, int argc, char **argv,
                          enum record_purpose purpose) {
  struct arguments arguments = {argc, argv, "+:p:ao:t:qF:e:c:km:gC:h", flags,
                                .help = purpose == RECORD_FOR_TOP ? top_help : help};
  char sampling_flag[sizeof arguments.flag] = "";
  options->output = DEFAULT_TRACE;
  for (int option; (option = arguments_next(&arguments)) != -1;) {
    uint64_t count;
    if (purpose == RECORD_FOR_TOP &&
        (option == 'o' || option == ROTATE || option == KEEP || option == MINE))
      arguments_fail(&arguments, "%s is for the files of `tperf record`; remove it",
                     arguments.flag);
    if (option == 'c' && text_to_number(optarg, &count) && access(optarg, F_OK))
      option = PERIOD;  // As in perf.
    if (take_sampling(options, &arguments, option))
      memcpy(sampling_flag, arguments.flag, sizeof sampling_flag);
    take_target(options, &arguments, option);
    take_other(options, &arguments, option);
  }
  if (optind < argc) options->command = argv + optind;
  options->wants_all |=
      (options->cpus.count || (purpose == RECORD_FOR_TOP && !options->config_path)) &&
      !options->command && !record_options_attach(options);
  if (!find_threads(options) || !find_parents(options))
    arguments_fail(&arguments, "there is no memory for the targets; give fewer");
  if (options->config_path && *sampling_flag)
    arguments_fail(&arguments, "-c and %s both describe the events; set it in the config",
                   sampling_flag);
  const char *conflict = find_conflict(options);
  if (conflict) arguments_fail(&arguments, "%s", conflict);
}

void record_options_deinit(struct record_options *options) {
  VECTOR_FREE(&options->pids);
  VECTOR_FREE(&options->tids);
  VECTOR_FREE(&options->partial_pids);
  VECTOR_FREE(&options->parents);
  VECTOR_FREE(&options->cpus);
  VECTOR_FREE(&options->patterns);
  free(options->cgroup);
}
