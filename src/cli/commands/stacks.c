// tperf stacks: takes one sample of each thread, by the capture by stopping, and prints them.
#include "src/cli/commands/commands.h"
#include "src/cli/options/shared_flags.h"
#include "src/profiling/perf/legacy_config.h"
#include "src/report/threads/thread_dump.h"
#include "src/session/perf_session.h"

static const char help[] =
    "Usage: tperf stacks [OPTION]... PID...\n"
    "\n"
    "Prints the stack of every thread, asyncio task and goroutine now, and what it is blocked in.\n"
    "It names the thread that holds a mutex, a Java lock or Python's GIL, and reports deadlocks. "
    "A\n"
    "blocked thread is not disturbed, and one that runs is stopped for a moment.\n"
    "\n"
    "      --json            For scripts.\n"
    "      --frames WHICH    language, which folds a runtime's own frames away, native or all.\n"
    "                        Default: language\n"
    "      --symbol-dir DIR  Also look here for debug files. May be repeated.\n"
    "      --no-inline       Do not look up inlined functions and lines.\n"
    "      --no-runtimes     Leave out the frames of languages such as Python and "
    "Java.\n" NO_TASKS_HELP
    "\n"
    "Example:\n"
    "  tperf stacks $(pidof my-server)\n";

// A thread that runs in the kernel stops only when it comes out.
enum { MAX_WAIT_MS = 2000, FREQUENCY = 1000 };

struct job {
  struct perf_session session;
  struct view view;
  bool is_json;
  thread_waits waits;
  bool has_waits;
};

static void parse(struct job *job, struct frame_options *frames, int argc, char **argv) {
  struct arguments arguments = {argc, argv, .help = help};
  pid_vector *pids = &job->session.targets.pids;
  while (arguments_next(&arguments)) {
    if (arguments_is(&arguments, "json")) job->is_json = true;
    if (arguments_is(&arguments, "frames"))
      job->view.frames = arguments_choice(&arguments, view_frames_names);
    shared_flags_take_frames(frames, &arguments);
  }
  if (optind == argc) arguments_fail(&arguments, "there is no process to look at; give its id");
  snprintf(arguments.flag, sizeof arguments.flag, "PID");
  for (; optind < argc; optind++) {
    optarg = argv[optind];
    int32_t pid = (int32_t)arguments_number(&arguments, 1, INT32_MAX);
    if (!pid_list_has(pid_list_of(pids), pid) && !VECTOR_PUSH(pids, pid))
      arguments_fail(&arguments, "there is no memory for the processes; give fewer");
  }
}

static void read_waits(struct job *job) {
  if (job->has_waits) return;
  job->has_waits = true;
  VECTOR_EACH (pid, &job->session.targets.pids) thread_waits_add(&job->waits, *pid);
  thread_waits_link(&job->waits);
}

static void on_all_sampled(void *context) {
  struct job *job = context;
  read_waits(job);
  run_control_end_sampling(&job->session.base.control);
}

static bool print_threads(struct session *session, struct trace_part *part, bool is_last UNUSED,
                          struct error *error) {
  struct job *job = CONTAINER_OF(session, struct job, session.base);
  read_waits(job);
  if (!job->waits.count)
    return error_set(error, "the process has ended; give the id of one that runs");
  signal(SIGPIPE, SIG_DFL);
  return thread_dump_print(&part->profile, &job->view, &job->waits, job->is_json, stdout) ||
         error_out_of_memory(error);
}

int stacks_main(int argc, char **argv) {
  struct job job = {.session.base = {.options = {.duration_ms = MAX_WAIT_MS, .is_quiet = true},
                                     .sink.take_part = print_threads}};
  struct event_config config = event_config_defaults();
  config.capture.method = CAPTURE_STOP;
  config.capture.wall = true;
  config.capture.frequency = FREQUENCY;
  config.capture.stack_bytes = MAX_STACK_OPTION;
  config.capture.traced = (struct traced_targets){.on_all_sampled = on_all_sampled, &job};
  parse(&job, &config.frames, argc, argv);
  struct error error;
  struct event_config *added = perf_session_add_config(&job.session, config, &error);
  if (!added || !event_config_add_event(added, &(Pb__Follower)PB__FOLLOWER__INIT, &error))
    return exit_status_of(false, &error);
  int status = perf_session_run(&job.session);
  thread_waits_deinit(&job.waits);
  return status;
}
