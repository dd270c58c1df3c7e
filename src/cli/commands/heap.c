// tperf heap: a session of the heap profiler that ends with a summary.
#include "src/cli/commands/commands.h"
#include "src/cli/commands/record_summary.h"
#include "src/cli/options/shared_flags.h"

static const char help[] =
    "Usage: tperf heap [OPTION]... -- COMMAND [ARGUMENT]...\n"
    "       tperf heap [OPTION]... -p PID\n"
    "\n"
    "Records where a command or running processes, and their descendants, allocate memory into a\n"
    "Perfetto trace. The command's exit status becomes ours.\n"
    "\n"
    "  -p, --pid PID[,PID]   Running processes. Only what they allocate from now on counts.\n"
    "      --no-descendants  Record only the processes that -p names.\n"
    "  -i, --interval BYTES  Sample once in so many bytes, on average. 1 is exact. Default: 4096,\n"
    "                        and with -p up to 256K where nearly all blocks are freed again\n"
    "  -o, --out FILE        The trace, or - for the standard output. Default: " DEFAULT_TRACE
    "\n"
    "  -t, --time TIME       Stop after a time such as 500ms, 10s or 2m, and end the "
    "command.\n" ENDING_FLAGS_HELP LABEL_HELP
    "  -q, --quiet           Print no progress and no summary.\n" OWN_GLOBS_HELP
    "      --peak            Show what each process held when it held most, not at its end.\n"
    "      --every TIME      Write the state of the heap this often. Default: ever more seldom\n"
    "      --suppress TEXT   Leave out of \"not freed\" the stacks with this in the name of a\n"
    "                        function, file or module. The trace keeps them.\n"
    "      --suppressions FILE\n"
    "                        The same for each line of a file, such as leak:cache_fill.\n"
    "      --symbol-dir DIR  Also look here for debug files. May be repeated.\n"
    "      --no-inline       Do not look up inlined functions and lines.\n"
    "      --no-runtimes     Leave out the frames of languages such as Python and Java.\n"
    "\n"
    "Examples:\n"
    "  tperf heap -- ./server\n"
    "  tperf heap -p 1234 -t 1m\n"
    "  tperf heap --peak -o peak.pftrace -- g++ -c large.cc\n";

struct job {
  struct heap_session session;
  struct suppressions suppressions;
  own_globs own_globs;
};

// A thread's id stands for its process.
static void take_pids(pid_vector *pids, const struct arguments *arguments) {
  for (char *rest = optarg; rest;) {
    optarg = strsep(&rest, ",");
    int32_t pid = (int32_t)arguments_number(arguments, 1, INT32_MAX);
    pid = (int32_t)proc_unguarded_status(pid, "\nTgid:") ?: pid;
    if (!pid_list_has(pid_list_of(pids), pid) && !VECTOR_PUSH(pids, pid))
      arguments_fail(arguments, "there is no memory for the processes; give fewer");
  }
}

static void parse_options(struct job *job, int argc, char **argv) {
  struct arguments arguments = {argc, argv, .takes_command = true, .help = help};
  struct heap_config *config = &job->session.config;
  struct attachments *attachments = &job->session.attachments;
  while (arguments_next(&arguments)) {
    shared_flags_take_session(&job->session.base.options, &arguments);
    shared_flags_take_globs(&job->own_globs, &arguments);
    shared_flags_take_suppressions(&job->suppressions, &arguments);
    shared_flags_take_frames(&config->frames, &arguments);
    shared_flags_take_labels(&config->labels, &arguments);
    if (arguments_is(&arguments, "interval"))
      config->interval_bytes = arguments_bytes(&arguments, 1, MAX_INTERVAL_BYTES);
    if (arguments_is(&arguments, "pid")) take_pids(&attachments->pids, &arguments);
    if (arguments_is(&arguments, "no-descendants")) attachments->leaves_out_descendants = true;
    if (arguments_is(&arguments, "peak")) config->dumps_at_peak = true;
    if (arguments_is(&arguments, "every")) {
      config->dump_phase_ms = MIN(arguments_duration_ms(&arguments), UINT32_MAX);
      config->dump_interval_ms = MAX(config->dump_phase_ms, MIN_DUMP_INTERVAL_MS);
    }
  }
  if (optind == argc && !attachments->pids.count)
    arguments_fail(&arguments, "there is nothing to record; give a command after --, or -p PID");
  if (optind < argc && attachments->pids.count)
    arguments_fail(&arguments, "give a command or -p, and not both; -t sets how long to record");
  if (attachments->leaves_out_descendants && !attachments->pids.count)
    arguments_fail(&arguments, "--no-descendants is for -p; add that, or remove it");
  if (config->dumps_at_peak && config->dump_interval_ms)
    arguments_fail(&arguments, "--peak writes one state of the heap; remove --every");
  config->thins_churn =
      attachments->pids.count && !config->interval_bytes && !config->dumps_at_peak;
  config->interval_bytes = config->interval_bytes ?: DEFAULT_INTERVAL_BYTES;
  job->session.base.options.command = optind < argc ? argv + optind : NULL;
}

static bool summarize(struct session *session, struct trace_part *part UNUSED, bool is_last UNUSED,
                      struct error *error UNUSED) {
  struct job *job = CONTAINER_OF(session, struct job, session.base);
  record_summary_print_heap(&job->session, job->suppressions, own_globs_for_view(&job->own_globs));
  return true;
}

int heap_main(int argc, char **argv) {
  struct job job = {
      .session = {.base = {.options.output = DEFAULT_TRACE, .sink.take_part = summarize}}};
  parse_options(&job, argc, argv);
  int status = heap_session_run(&job.session);
  suppressions_deinit(&job.suppressions);
  return status;
}
