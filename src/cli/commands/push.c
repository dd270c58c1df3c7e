// tperf push: sends traces to a server that takes OpenTelemetry's profiles.
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

#include "src/base/log.h"
#include "src/cli/commands/commands.h"
#include "src/cli/options/input_options.h"
#include "src/push/follower.h"

enum { DEFAULT_RETRY_MS = 30 * 1000 };

static const char help[] =
    "Usage: tperf push [OPTION]... [TRACE]...\n"
    "       tperf push [OPTION]... --follow NAME\n"
    "\n"
    "Sends traces to an OpenTelemetry Collector or to Pyroscope, as OTLP profiles over HTTP or\n"
    "HTTPS. The default TRACE is " DEFAULT_TRACE
    ", and a folder stands for its traces.\n"
    "Headers come from OTEL_EXPORTER_OTLP_HEADERS, such as 'Authorization=Bearer%20TOKEN'.\n"
    "\n"
    "      --to URL          The server. Default: OTEL_EXPORTER_OTLP_ENDPOINT\n"
    "      --follow NAME     Send each finished file of a rotating recording with this -o.\n"
    "      --state FILE      Where --follow notes what it has sent. Default: in XDG_STATE_HOME\n"
    "      --label KEY=VALUE Say this of every process, such as service.name=shop. May be "
    "repeated.\n"
    "      --command-lines   Also send each process's arguments, which may hold secrets.\n"
    "      --retry-for TIME  While the server is away. Default: 30s, and with --follow no limit\n"
    "\n"
    "Examples:\n"
    "  tperf push --to http://localhost:4318 server.pftrace\n"
    "  tperf push --to https://otel.example --follow /var/lib/tperf/machine\n";

struct job {
  struct push_settings settings;
  struct report_options traces;
  const char *followed, *state_path;
};

static void parse_options(struct job *job, int argc, char **argv) {
  struct arguments arguments = {argc, argv, .help = help};
  struct push_settings *settings = &job->settings;
  bool has_retry = false;
  while (arguments_next(&arguments)) {
    if (arguments_is(&arguments, "to")) settings->to = optarg;
    if (arguments_is(&arguments, "follow")) job->followed = optarg;
    if (arguments_is(&arguments, "state")) job->state_path = optarg;
    if (arguments_is(&arguments, "command-lines")) settings->sends_command_lines = true;
    if (arguments_is(&arguments, "retry-for"))
      settings->retry_ms = arguments_time_ns(&arguments) / 1000000;
    has_retry |= arguments_is(&arguments, "retry-for");
    shared_flags_take_labels(&settings->labels, &arguments);
  }
  if (!has_retry) settings->retry_ms = job->followed ? UINT64_MAX : DEFAULT_RETRY_MS;
  struct stat status;
  if (job->followed && optind < argc)
    arguments_fail(&arguments, "--follow finds its own traces; remove '%s'", argv[optind]);
  if (job->followed && !stat(job->followed, &status) && S_ISDIR(status.st_mode))
    arguments_fail(&arguments,
                   "%s is a folder; give --follow what the recorder has for -o, such as %s/machine",
                   job->followed, job->followed);
  if (job->state_path && (!job->followed || !*job->state_path))
    arguments_fail(&arguments, "--state names a file for --follow; give both");
  input_options_take_traces(&job->traces, &arguments);
  struct error error;
  if (!push_settings_finish(settings, &error)) arguments_fail(&arguments, "%s", error.message);
}

// A trace that cannot be read does not hold up the others.
static bool send_traces(struct pusher *pusher, const trace_paths *paths, struct error *error) {
  size_t unread = 0;
  VECTOR_EACH (path, paths) {
    pusher->position = 0;
    enum push_result result = pusher_send_file(pusher, input_file_open(*path, error), *path, error);
    if (result == PUSH_FAILED && path > paths->items)
      log_line("the traces before %s were sent", *path);
    if (result == PUSH_FAILED || (result && paths->count == 1)) return false;
    if (result) log_line("%s", error->message);
    unread += result != PUSH_DONE;
  }
  if (pusher->rejected_requests)
    return error_set(
        error, "the server rejected profiles in %" PRIu64 " of %" PRIu64 " requests; see above",
        pusher->rejected_requests, pusher->requests);
  if (unread)
    return error_set(error, "%zu of %zu traces could not be read, and the others were sent", unread,
                     paths->count);
  log_line("sent %zu trace%s to %s, in %" PRIu64 " request%s", paths->count,
           paths->count == 1 ? "" : "s", sender_address(pusher->sender), pusher->requests,
           pusher->requests == 1 ? "" : "s");
  return true;
}

// The state is up to date at every moment.
static void on_ending_signal(int number UNUSED) { _exit(EXIT_SUCCESS); }

int push_main(int argc, char **argv) {
  struct job job = {0};
  struct pusher pusher = {0};
  struct arena names = {0};
  struct error error;
  trace_paths *paths = job.traces.traces;
  parse_options(&job, argc, argv);
  if (job.followed) {
    signal(SIGTERM, on_ending_signal);
    signal(SIGINT, on_ending_signal);
  }
  bool is_done = job.followed ? follower_run(&job.settings, job.followed, job.state_path, &error)
                              : trace_paths_expand(paths, &names, &error) &&
                                    pusher_init(&pusher, &job.settings, &error) &&
                                    send_traces(&pusher, paths, &error);
  pusher_deinit(&pusher);
  push_settings_deinit(&job.settings);
  arena_deinit(&names);
  VECTOR_FREE(paths);
  return exit_status_of(is_done, &error);
}
