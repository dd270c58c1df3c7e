// tperf stacks: takes one sample of each thread, by the capture by stopping, and prints them.
#include "src/base/log.h"
#include "src/cli/commands/commands.h"
#include "src/cli/options/arguments.h"
#include "src/report/threads/thread_dump.h"
#include "src/session/record_plan.h"

static const char help[] =
    "Usage: tperf stacks [OPTION]... PID...\n"
    "\n"
    "Prints every thread's stack now, and what it is blocked in. It names the thread that holds a\n"
    "mutex, and reports deadlocks. A blocked thread is not disturbed, and one that runs is "
    "stopped\n"
    "for a moment.\n"
    "\n"
    "      --json            For scripts.\n"
    "      --frames WHICH    language, which folds a runtime's own frames away, native or all.\n"
    "                        Default: language\n"
    "      --symbol-dir DIR  Also look here for debug files. May be repeated.\n"
    "      --no-inline       Do not look up inlined functions and lines.\n"
    "      --no-runtimes     Leave out the frames of Python, Java and JavaScript.\n"
    "\n"
    "Example:\n"
    "  tperf stacks $(pidof my-server)\n";

// A thread that runs in the kernel stops only when it comes out.
enum { MAX_WAIT_MS = 2000, FREQUENCY = 1000 };

enum { JSON = 256, FRAMES, SYMBOL_DIR, NO_INLINE, NO_RUNTIMES };

struct job {
  struct record_options options;
  struct view view;
  bool is_json;
  struct record_plan plan;
  struct perf_context context;
  struct recording recording;
  thread_waits waits;
  bool has_waits;
};

static void parse(struct job *job, int argc, char **argv) {
  static const struct option flags[] = {{"json", no_argument, NULL, JSON},
                                        {"frames", required_argument, NULL, FRAMES},
                                        {"symbol-dir", required_argument, NULL, SYMBOL_DIR},
                                        {"no-inline", no_argument, NULL, NO_INLINE},
                                        {"no-runtimes", no_argument, NULL, NO_RUNTIMES},
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};
  struct arguments arguments = {argc, argv, ":h", flags, .help = help};
  struct record_options *options = &job->options;
  struct perf_options *overrides = &options->overrides;
  for (int option; (option = arguments_next(&arguments)) != -1;) {
    if (option == JSON) job->is_json = true;
    if (option == FRAMES) job->view.frames = arguments_choice(&arguments, view_frames_names);
    if (option == SYMBOL_DIR)
      arguments_folder(&arguments, overrides->symbol_folders, sizeof overrides->symbol_folders);
    if (option == NO_INLINE) overrides->hides_inlined = true;
    if (option == NO_RUNTIMES) overrides->hides_runtimes = true;
  }
  if (optind == argc) arguments_fail(&arguments, "there is no process to look at; give its id");
  snprintf(arguments.flag, sizeof arguments.flag, "PID");
  for (; optind < argc; optind++) {
    optarg = argv[optind];
    int32_t pid = (int32_t)arguments_number(&arguments, 1, INT32_MAX);
    if (!pid_list_has((struct pid_list){options->pids.items, options->pids.count}, pid) &&
        !VECTOR_PUSH(&options->pids, pid))
      arguments_fail(&arguments, "there is no memory for the processes; give fewer");
  }
  options->frequency = FREQUENCY;
  options->leaves_out_descendants = overrides->wall = true;
  overrides->capture = CAPTURE_STOP;
  overrides->stack_bytes = MAX_STACK_OPTION;
}

static void read_waits(struct job *job) {
  if (job->has_waits) return;
  job->has_waits = true;
  VECTOR_EACH (pid, &job->options.pids) thread_waits_add(&job->waits, *pid);
  thread_waits_link(&job->waits);
}

static void on_all_sampled(void *context) {
  struct job *job = context;
  read_waits(job);
  run_control_give_up(&job->recording.control);
}

static bool run(struct job *job, struct error *error) {
  struct record_options *options = &job->options;
  struct recording *recording = &job->recording;
  int status;
  job->context.overrides = &options->overrides;
  job->context.traced = (struct traced_targets){.on_all_sampled = on_all_sampled, job};
  recording->is_quiet = recording->keeps_profile = true;
  if (!record_plan_choose_sources(&job->plan, options, error) ||
      !recording_prepare(recording, "/dev/null", NULL, NULL, error) ||
      !perf_context_init(&job->context.base, &recording->loop, error) ||
      !record_plan_choose_targets(&job->plan, options, 0, &job->context, error) ||
      !recording_add_source(recording, &job->context.base, job->plan.sources.items[0], error) ||
      !recording_run(recording, job->plan.scope.target_pids, MAX_WAIT_MS, &status, error))
    return false;
  read_waits(job);
  if (!job->waits.count)
    return error_set(error, "the process has ended; give the id of one that runs");
  signal(SIGPIPE, SIG_DFL);
  return thread_dump_print(&recording->part->profile, &job->view, &job->waits, job->is_json,
                           stdout) ||
         error_out_of_memory(error);
}

int stacks_main(int argc, char **argv) {
  struct job job = {0};
  struct error error;
  parse(&job, argc, argv);
  bool has_run = run(&job, &error);
  if (!has_run) log_line("%s", error.message);
  thread_waits_deinit(&job.waits);
  recording_destroy_sources(&job.recording);
  instance_context_deinit(&job.context.base);
  recording_deinit(&job.recording);
  record_plan_deinit(&job.plan);
  record_options_deinit(&job.options);
  return has_run ? EXIT_SUCCESS : EXIT_FAILURE;
}
