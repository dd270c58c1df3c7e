// tperf heap: hosts an android.heapprofd instance that writes into a file.
#include <fcntl.h>
#include <inttypes.h>

#include "src/base/log.h"
#include "src/cli/commands/commands.h"
#include "src/cli/commands/record_summary.h"
#include "src/cli/options/arguments.h"
#include "src/cli/options/own_globs.h"
#include "src/cli/options/suppression_options.h"
#include "src/launch/preload.h"
#include "src/profiling/memory/instance.h"
#include "src/session/heap_descendants.h"
#include "src/session/recording.h"
#include "src/tracing/wire.h"

static const char help[] =
    "Usage: tperf heap [OPTION]... -- COMMAND [ARGUMENT]...\n"
    "\n"
    "Runs a command, and records where it and its descendants allocate memory into a Perfetto\n"
    "trace. The command's exit status becomes ours.\n"
    "\n"
    "  -i, --interval BYTES  Sample once in so many bytes, on average. 1 is exact. Default: 4096\n"
    "  -o, --out FILE        The trace, or - for the standard output. Default: " DEFAULT_TRACE
    "\n"
    "  -t, --time TIME       Stop after a time such as 500ms, 10s or 2m, and end the "
    "command.\n" ENDING_OPTIONS_HELP
    "  -q, --quiet           Print no progress and no summary.\n" OWN_GLOBS_HELP
    "      --peak            Show what each process held when it held most, not at its end.\n"
    "      --every TIME      Also write the state of the heap this often.\n"
    "      --suppress TEXT   Leave out of \"not freed\" the stacks with this in the name of a\n"
    "                        function, file or module. The trace keeps them.\n"
    "      --suppressions FILE\n"
    "                        The same for each line of a file, such as leak:cache_fill.\n"
    "      --symbol-dir DIR  Also look here for debug files. May be repeated.\n"
    "      --no-inline       Do not look up inlined functions and lines.\n"
    "      --no-runtimes     Leave out the frames of Python.\n"
    "\n"
    "Examples:\n"
    "  tperf heap -- ./server\n"
    "  tperf heap --peak -o peak.pftrace -- g++ -c large.cc\n";

struct job {
  char **command;
  const char *output;
  uint64_t duration_ms;
  bool hides_inlined;
  bool hides_runtimes;
  char symbol_folders[MAX_SYMBOL_FOLDERS_BYTES];
  Pb__HeapprofdConfig config;
  Pb__ContinuousDumpConfig dumps;
  struct suppressions suppressions;
  own_globs own_globs;
  struct preload preload;
  struct heap_context context;
  struct recording recording;
  bool has_missed_descendants;
};

static void parse_options(struct job *job, int argc, char **argv) {
  enum {
    PEAK = 256,
    EVERY,
    WAIT,
    KILL_AFTER,
    SYMBOL_DIR,
    NO_INLINE,
    NO_RUNTIMES,
    SUPPRESS,
    SUPPRESSIONS,
    MINE
  };
  static const struct option flags[] = {{"interval", required_argument, NULL, 'i'},
                                        {"peak", no_argument, NULL, PEAK},
                                        {"every", required_argument, NULL, EVERY},
                                        {"time", required_argument, NULL, 't'},
                                        {"out", required_argument, NULL, 'o'},
                                        {"output", required_argument, NULL, 'o'},
                                        {"symbol-dir", required_argument, NULL, SYMBOL_DIR},
                                        {"no-inline", no_argument, NULL, NO_INLINE},
                                        {"no-runtimes", no_argument, NULL, NO_RUNTIMES},
                                        {"wait", no_argument, NULL, WAIT},
                                        {"kill-after", required_argument, NULL, KILL_AFTER},
                                        {"suppress", required_argument, NULL, SUPPRESS},
                                        {"suppressions", required_argument, NULL, SUPPRESSIONS},
                                        {"quiet", no_argument, NULL, 'q'},
                                        {"mine", required_argument, NULL, MINE},
                                        {"help", no_argument, NULL, 'h'},
                                        SHORT_FORMS_OF_NO_INLINE,
                                        SHORT_FORM("s", required_argument, SYMBOL_DIR),
                                        {0}};
  struct arguments arguments = {argc, argv, "+:i:o:t:qh", flags, .help = help};
  for (int option; (option = arguments_next(&arguments)) != -1;) {
    if (option == 'i')
      WIRE_SET(job->config, sampling_interval_bytes,
               arguments_bytes(&arguments, 1, MAX_INTERVAL_BYTES));
    if (option == 'o') job->output = optarg;
    if (option == 't') job->duration_ms = arguments_duration_ms(&arguments);
    if (option == WAIT) job->recording.ending.waits_for_descendants = true;
    if (option == KILL_AFTER)
      job->recording.ending.kill_after_ms = arguments_duration_ms(&arguments);
    if (option == 'q') job->recording.is_quiet = true;
    if (option == PEAK) WIRE_SET(job->config, dump_at_max, true);
    if (option == EVERY)
      WIRE_SET(job->dumps, dump_interval_ms, MIN(arguments_duration_ms(&arguments), UINT32_MAX));
    if (option == SYMBOL_DIR)
      arguments_folder(&arguments, job->symbol_folders, sizeof job->symbol_folders);
    if (option == MINE) own_globs_take(&job->own_globs, &arguments);
    if (option == SUPPRESS) suppression_options_take_pattern(&job->suppressions, &arguments);
    if (option == SUPPRESSIONS) suppression_options_take_file(&job->suppressions, &arguments);
    if (option == NO_RUNTIMES) job->hides_runtimes = true;
    if (option == NO_INLINE) job->hides_inlined = true;
  }
  if (optind == argc)
    arguments_fail(&arguments, "there is nothing to record; give a command after --");
  if (job->config.dump_at_max && job->dumps.dump_interval_ms)
    arguments_fail(&arguments, "--peak writes one state of the heap; remove --every");
  job->command = argv + optind;
}

// Past these limits a recording would start, replace the old trace, and then come out empty.
static bool check_limits(struct error *error) {
  enum { FREE_DESCRIPTORS = 37, FILE_BYTES = HEAP_RING_OFFSET + DEFAULT_RING_BYTES };
  struct rlimit limit = {0};
  getrlimit(RLIMIT_NOFILE, &limit);
  uint64_t needed = 0;
  for (int spare = 0; spare < FREE_DESCRIPTORS; needed++) spare += fcntl((int)needed, F_GETFD) < 0;
  if (limit.rlim_cur < needed)
    return error_set(error,
                     "ulimit -n is %" PRIu64 ", which is too few descriptors; raise it to %" PRIu64
                     ", and by 4 for each further process that runs at one time",
                     (uint64_t)limit.rlim_cur, needed);
  return heap_file_may_grow_to(FILE_BYTES) ||
         error_set(error,
                   "ulimit -f is too low for the memory file through which a program reports; "
                   "raise it to at least %d KiB",
                   FILE_BYTES / 1024);
}

// Only the command's family knows the socket, so that is what `all` comes to.
static bool start(struct job *job, struct error *error) {
  struct recording *recording = &job->recording;
  struct heap_context *context = &job->context;
  if (!check_limits(error) || !preload_init(&job->preload, job->command[0], error) ||
      !recording_prepare(recording, job->output, job->command, job->preload.variables, error) ||
      !heap_context_init(context, &recording->loop, job->preload.socket_name, error))
    return false;
  context->registry.family = getpid();
  context->symbol_folders = job->symbol_folders;
  context->wants_lines = !job->hides_inlined;
  WIRE_SET(job->dumps, dump_phase_ms, job->dumps.dump_interval_ms);
  WIRE_SET(job->config, all, true);
  WIRE_SET(job->config, no_running, true);
  WIRE_SET(job->config, block_client, true);
  job->config.continuous_dump_config = &job->dumps;
  AUTO_BUFFER struct buffer encoded = {0};
  if (!wire_pack(&encoded, &job->config.base)) return error_out_of_memory(error);
  Pb__DataSourceConfig source = PB__DATA_SOURCE_CONFIG__INIT;
  if (job->hides_runtimes) source.legacy_config = "runtimes=off";
  WIRE_SET(source, heapprofd_config, ((ProtobufCBinaryData){encoded.size, encoded.data}));
  return recording_add_source(recording, &context->base, source, error);
}

static void print_progress(const struct recording *recording) {
  const struct instance *instance = instance_of(recording->instances->source);
  fprintf(stderr, "%" PRIu64 " samples, %" PRIu64 " profiles cut short", instance->totals.written,
          heap_instance_count_processes(instance).cut_short);
}

static void look_for_descendants(struct recording *recording) {
  struct job *job = CONTAINER_OF(recording, struct job, recording);
  job->has_missed_descendants =
      !recording->is_quiet &&
      heap_descendants_are_running(&job->context.registry, job->preload.socket_name,
                                   recording->duration_ms);
}

static void summarize(const struct job *job) {
  const struct recording *recording = &job->recording;
  const struct instance *instance = instance_of(recording->instances->source);
  struct heap_process_counts counts = heap_instance_count_processes(instance);
  uint64_t processes = counts.processes;
  if (job->preload.own_allocator)
    log_line("warning: %s has its own allocator, %s, whose allocations we cannot see; %s",
             job->command[0], job->preload.own_allocator->name, job->preload.own_allocator->remedy);
  if (!processes && !counts.turned_away) {
    log_line(
        "warning: %s never loaded the heap profiler's library; give a 64-bit program that is "
        "linked dynamically with glibc",
        job->command[0]);
  } else if (!recording->is_quiet) {
    fprintf(stderr,
            "\nSampled %" PRIu64 " allocations of %" PRIu64
            " process%s in %.2f s; the trace has %" PRIu64 " KiB.\n",
            instance->totals.written, processes, processes == 1 ? "" : "es",
            (double)recording->duration_ms / 1e3, howmany(recording->written_bytes, KIB));
    if (job->has_missed_descendants && recording_may_miss_descendants(recording))
      record_summary_offer_wait();
    record_summary_print_heap(&recording->part->profile, job->config.dump_at_max, job->suppressions,
                              own_globs_for_view(&job->own_globs), recording->part->output.name);
  }
}

int heap_main(int argc, char **argv) {
  struct job job = {
      .output = DEFAULT_TRACE,
      .config = PB__HEAPPROFD_CONFIG__INIT,
      .dumps = PB__CONTINUOUS_DUMP_CONFIG__INIT,
      .recording = {.print_progress = print_progress, .on_command_exit = look_for_descendants}};
  struct error error;
  int status = EXIT_FAILURE;
  parse_options(&job, argc, argv);
  if (start(&job, &error) &&
      recording_run(&job.recording, (struct pid_list){0}, job.duration_ms, &status, &error)) {
    summarize(&job);
  } else {
    log_line("%s", error.message);
  }
  recording_destroy_sources(&job.recording);
  heap_context_deinit(&job.context);
  recording_deinit(&job.recording);
  preload_deinit(&job.preload);
  suppressions_deinit(&job.suppressions);
  return status;
}
