#include "src/cli/options/record_options.h"

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/text.h"
#include "src/profiling/capture/perf/kernel_limits.h"
#include "src/profiling/perf/legacy_config.h"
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
  "      --call-graph HOW  As in perf: fp, dwarf or dwarf,BYTES.\n"                                \
  "  -g                    As in perf. It changes nothing.\n"                                      \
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
    "command.\n" ENDING_FLAGS_HELP "\n" EVENTS_HELP
    "      --symbol-dir DIR  Also look here for debug files. May be repeated.\n"
    "      --no-runtimes     Leave out the frames of languages such as Python and Java.\n"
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
    "command.\n" ENDING_FLAGS_HELP
    "      --rotate TIME     Start a new file this often, such as NAME.000002.pftrace.\n"
    "      --keep N          Remove all but the last N files of this recording.\n"
    "      --group-readable  Let the files' group read them too, as `tperf push` may "
    "need.\n" LABEL_HELP
    "  -q, --quiet           Print no progress and no summary.\n" OWN_GLOBS_HELP "\n" EVENTS_HELP
    "      --symbol-dir DIR  Also look here for debug files. May be repeated.\n"
    "      --no-inline       Do not look up inlined functions and lines.\n"
    "      --no-runtimes     Leave out the frames of languages such as Python and "
    "Java.\n" NO_TASKS_HELP
    "\n"
    "Examples:\n"
    "  tperf record -- make -j8\n"
    "  tperf record -p 1234 -t 10s -o server.pftrace\n"
    "  tperf record -e page-faults --period 100 -- ./load\n"
    "  sudo tperf record --off-cpu -k -- ./client\n";

enum { MIN_ROTATE_MS = 100 };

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

static void take_call_graph(struct capture_config *capture, const struct arguments *arguments) {
  static const char *const modes[] = {"dwarf", "fp", NULL};
  char *bytes = optarg;
  strsep(&bytes, ",");
  capture->user_frames = PB__UNWIND_MODE__UNWIND_DWARF + arguments_choice(arguments, modes);
  if (!bytes || capture->user_frames != PB__UNWIND_MODE__UNWIND_DWARF) return;
  optarg = bytes;
  capture->stack_bytes = MAX(arguments_bytes(arguments, 1, MAX_STACK_OPTION), MIN_STACK_OPTION);
}

static void take_cpus(struct record_options *options, const struct arguments *arguments) {
  struct capture_config *capture = &options->config.capture;
  struct cpu_mask mask = {0};
  if (!cpu_choice_parse_list(optarg, &mask) || !mask.end)
    arguments_fail(arguments, "%s is '%s'; give CPUs by their numbers, such as 0-3,8",
                   arguments->flag, optarg);
  for (size_t i = 0; i < capture->cpu_count; i++) mask.has[options->cpus[i]] = true;
  capture->cpus = options->cpus;
  capture->cpu_count = 0;
  for (uint32_t number = 0; number < MAX_CPUS; number++)
    if (mask.has[number]) options->cpus[capture->cpu_count++] = number;
}

// False if the option is none of those that a config replaces.
static bool take_sampling(struct record_options *options, const struct arguments *arguments) {
  static const char *const modes[] = {"none", "dwarf", "fp", "kernel-fp", NULL};
  struct capture_config *capture = &options->config.capture;
  if (arguments_is(arguments, "freq")) {
    capture->frequency = strcmp(optarg, "max") ? arguments_number(arguments, 1, NS_PER_S)
                                               : (uint64_t)kernel_setting("max_sample_rate");
  } else if (arguments_is(arguments, "period")) {
    capture->period = arguments_number(arguments, 1, INT64_MAX);
  } else if (arguments_is(arguments, "event")) {
    take_events(arguments, options->events, &options->event_count, COUNT_OF(options->events));
  } else if (arguments_is(arguments, "follower")) {
    take_events(arguments, options->followers, &options->follower_count,
                COUNT_OF(options->followers));
  } else if (arguments_is(arguments, "call-graph")) {
    take_call_graph(capture, arguments);
  } else if (arguments_is(arguments, "cpu")) {
    take_cpus(options, arguments);
  } else if (arguments_is(arguments, "filter")) {
    options->filter = optarg;
  } else if (arguments_is(arguments, "off-cpu")) {
    capture->off_cpu = true;
  } else if (arguments_is(arguments, "wall")) {
    capture->wall = true;
  } else if (arguments_is(arguments, "kernel")) {
    capture->kernel_frames = true;
  } else if (arguments_is(arguments, "unwind")) {
    capture->user_frames = PB__UNWIND_MODE__UNWIND_SKIP + arguments_choice(arguments, modes);
  } else if (arguments_is(arguments, "ring-size")) {
    uint64_t bytes = arguments_bytes(arguments, 64 * KIB, 1024 * MIB);
    for (capture->ring_pages = 1; 4 * KIB * capture->ring_pages < bytes;) capture->ring_pages *= 2;
  } else {
    return false;
  }
  return true;
}

static void take_target(struct perf_targets *targets, const struct arguments *arguments) {
  bool has_memory = true;
  if (arguments_is(arguments, "all-cpus")) targets->wants_all = true;
  if (arguments_is(arguments, "cmdline")) has_memory = VECTOR_PUSH(&targets->patterns, optarg);
  if (arguments_is(arguments, "cgroup")) {
    if (targets->cgroup || !*optarg)
      arguments_fail(arguments, "give --cgroup once, with a path or a unit's name");
    has_memory = (targets->cgroup = legacy_config_cgroup_glob(optarg)) != NULL;
  }
  for (char *rest = arguments_is(arguments, "pid") ? optarg : NULL; rest;) {
    optarg = strsep(&rest, ",");
    has_memory &= VECTOR_PUSH(&targets->pids, (int32_t)arguments_number(arguments, 1, INT32_MAX));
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
static bool find_threads(struct perf_targets *targets) {
  VECTOR_EACH (id, &targets->pids) {
    int32_t pid = (int32_t)proc_unguarded_status(*id, "\nTgid:") ?: *id;
    if (pid == *id) continue;
    bool is_known = pid_list_has(pid_list_of(&targets->pids), pid);
    if (!VECTOR_PUSH(&targets->tids, *id) ||
        (!is_known && !VECTOR_PUSH(&targets->partial_pids, pid)))
      return false;
    *id = is_known ? 0 : pid;
  }
  size_t kept = 0;
  VECTOR_EACH (id, &targets->pids)
    if (*id) targets->pids.items[kept++] = *id;
  targets->pids.count = kept;
  return true;
}

static bool find_parents(struct perf_targets *targets) {
  VECTOR_EACH (pid, &targets->pids) {
    if (!pid_list_has(pid_list_of(&targets->partial_pids), *pid) &&
        !VECTOR_PUSH(&targets->parents, *pid))
      return false;
  }
  return true;
}

static void take_other(struct record_options *options, const struct arguments *arguments) {
  struct session_options *session = &options->session.base.options;
  struct capture_config *capture = &options->config.capture;
  if (arguments_is(arguments, "time")) warn_if_thread(optarg);
  shared_flags_take_session(session, arguments);
  shared_flags_take_globs(&options->own_globs, arguments);
  shared_flags_take_frames(&options->config.frames, arguments);
  shared_flags_take_labels(&options->config.labels, arguments);
  if (arguments_is(arguments, "group-readable")) session->is_group_readable = true;
  if (arguments_is(arguments, "inherit")) options->session.wants_inherit = true;
  if (arguments_is(arguments, "no-descendants")) options->leaves_out_descendants = true;
  if (arguments_is(arguments, "rotate")) session->part_ms = arguments_duration_ms(arguments);
  if (arguments_is(arguments, "keep"))
    session->kept_files = arguments_number(arguments, 1, UINT32_MAX);
  if (arguments_is(arguments, "config")) options->config_path = optarg;
  if (arguments_is(arguments, "txt")) options->is_config_text = true;
  if (arguments_is(arguments, "stack-bytes"))
    capture->stack_bytes = arguments_bytes(arguments, MIN_STACK_OPTION, MAX_STACK_OPTION);
  if (arguments_is(arguments, "capture"))
    capture->method = CAPTURE_AUTO + arguments_choice(arguments, capture_method_names);
}

static const char *find_conflict(const struct record_options *options) {
  const struct session_options *session = &options->session.base.options;
  const struct perf_targets *targets = &options->session.targets;
  const struct capture_config *capture = &options->config.capture;
  bool has_stacks = capture->user_frames != PB__UNWIND_MODE__UNWIND_SKIP || capture->kernel_frames;
  bool has_tracepoint = false;
  for (size_t i = 0; i < options->event_count; i++)
    has_tracepoint |= options->events[i].event.event_case == PB__FOLLOWER__EVENT_TRACEPOINT;
  if (!session->command && !options->config_path && !perf_targets_exist(targets))
    return "there is nothing to record; give a command after --, or -p PID";
  if (!session->command && (session->waits_for_descendants || session->kill_after_ms))
    return "--wait and --kill-after are for a command that we run; give one after --";
  if (session->kept_files && !session->part_ms)
    return "--keep is for the files of --rotate; add that";
  if (session->part_ms && session->part_ms < MIN_ROTATE_MS)
    return "--rotate is under 100ms; give a longer time";
  if (session->part_ms &&
      (!strcmp(session->output, "-") || text_starts_with(session->output, "/dev/std")))
    return "--rotate makes files; give a name for them with -o";
  if (capture->frequency && capture->period) return "-F and --period both set the rate; give one";
  if (options->is_config_text && !options->config_path)
    return "--txt describes a config; add -c FILE";
  if (options->filter && !has_tracepoint) return "--filter is for a tracepoint; add one with -e";
  if (capture->off_cpu &&
      (capture->frequency || capture->period || options->event_count || options->follower_count)) {
    return "--off-cpu chooses its own event; remove -F, -e, --period and --follower";
  }
  if (capture->off_cpu && !has_stacks)
    return "--off-cpu needs stacks; add -k, or remove --unwind none";
  if (capture->wall && (capture->off_cpu || options->event_count || options->follower_count))
    return "--wall chooses its own events; remove --off-cpu, -e and --follower";
  if (capture->wall && !has_stacks) return "--wall needs stacks; add -k, or remove --unwind none";
  if (capture->method == CAPTURE_STOP && (options->session.wants_inherit || capture->ring_pages))
    return "--inherit and -m are for perf events; remove them, or --capture stop";
  if (options->leaves_out_descendants && !targets->pids.count)
    return "--no-descendants is for -p; add that, or remove it";
  if (targets->wants_all && (targets->pids.count || targets->patterns.count || targets->cgroup))
    return "-a takes in every process; remove it or the other targets";
  if (options->session.wants_inherit &&
      (targets->wants_all || targets->patterns.count || targets->cgroup ||
       !(session->command || targets->pids.count))) {
    return "--inherit follows a command or -p, and no other target; remove it";
  }
  return NULL;
}

static bool add_event(struct event_config *config, const struct event_text *text,
                      struct error *error) {
  if (!event_config_add_event(config, &text->event, error)) return false;
  config->capture.events.items[config->capture.events.count - 1].typed = text->typed;
  return true;
}

// Without -e, the first event is all zeros, which is the default one.
static bool add_configs(struct record_options *options, struct error *error) {
  for (size_t i = 0; i < MAX(options->event_count, 1); i++) {
    struct event_config *config =
        perf_session_add_config(&options->session, options->config, error);
    if (!config || !add_event(config, &options->events[i], error)) return false;
    for (size_t j = 0; j < options->follower_count; j++)
      if (!add_event(config, &options->followers[j], error)) return false;
    struct capture_config *capture = &config->capture;
    Pb__Tracepoint *tracepoint = capture->events.items->tracepoint;
    capture->name_field = event_text_name_field;
    if (tracepoint) tracepoint->filter = options->filter;
    if (tracepoint && !capture->frequency) capture->period = capture->period ?: 1;
  }
  return true;
}

static bool fill_session(struct record_options *options, struct error *error) {
  if (!(options->config_path
            ? perf_session_load_configs(&options->session, options->config_path,
                                        options->is_config_text, &options->config, error)
            : add_configs(options, error)))
    return false;
  return options->config.capture.method != CAPTURE_STOP || options->session.configs.count == 1 ||
         error_set(
             error,
             "the capture by stopping serves one event; give one, or a config with one source");
}

void record_options_parse(struct record_options *options, int argc, char **argv, bool is_top) {
  struct arguments arguments = {argc, argv, .takes_command = true, .help = is_top ? top_help : help,
                                .more_flags = is_top ? help : NULL};
  char sampling_flag[sizeof arguments.flag] = "";
  struct session_options *session = &options->session.base.options;
  struct perf_targets *targets = &options->session.targets;
  session->output = is_top ? NULL : DEFAULT_TRACE;
  options->config = event_config_defaults();
  // Each reading starts with the CPU's caches cold, and BPF wakes us before its pool fills.
  options->config.capture.bpf_read_period_ms = 200;
  options->config.frames.hides_inlined = is_top;
  while (arguments_next(&arguments)) {
    uint64_t count;
    if (is_top && (arguments_is(&arguments, "out") || arguments_is(&arguments, "rotate") ||
                   arguments_is(&arguments, "keep") || arguments_is(&arguments, "mine") ||
                   arguments_is(&arguments, "label") || arguments_is(&arguments, "group-readable")))
      arguments_fail(&arguments, "%s is for the files of `tperf record`; remove it",
                     arguments.flag);
    if (arguments_is(&arguments, "config") && text_to_number(optarg, &count) &&
        access(optarg, F_OK))
      arguments.name = "period";  // As in perf.
    if (take_sampling(options, &arguments))
      memcpy(sampling_flag, arguments.flag, sizeof sampling_flag);
    take_target(targets, &arguments);
    take_other(options, &arguments);
  }
  if (optind < argc) session->command = argv + optind;
  targets->wants_all |= (options->config.capture.cpu_count || (is_top && !options->config_path)) &&
                        !session->command && !perf_targets_exist(targets);
  if (!find_threads(targets) || !(options->leaves_out_descendants || find_parents(targets)))
    arguments_fail(&arguments, "there is no memory for the targets; give fewer");
  if (options->config_path && *sampling_flag)
    arguments_fail(&arguments, "-c and %s both describe the events; set it in the config",
                   sampling_flag);
  const char *conflict = find_conflict(options);
  if (conflict) arguments_fail(&arguments, "%s", conflict);
  struct error error;
  if (!fill_session(options, &error)) exit(exit_status_of(false, &error));
}
