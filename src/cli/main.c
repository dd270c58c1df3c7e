// tperf: records profiles with no tracing service, and reports on them.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/file.h"
#include "src/base/large_stack.h"
#include "src/base/log.h"
#include "src/base/spelling.h"
#include "src/base/text.h"
#include "src/base/version.h"
#include "src/cli/commands/commands.h"
#include "src/cli/options/arguments.h"
#include "src/profiling/capture/ptrace/tracer/tracer.h"
#include "src/profiling/helper/helper_main.h"
#include "src/profiling/perf/perf_daemon.h"
#include "src/session/output_file.h"

static int version_main(int argc, char **argv) {
  struct arguments arguments = {
      argc, argv,
      .help = "Usage: tperf version\n\nPrints the version.\n\nExample:\n  tperf version\n"};
  arguments_next(&arguments);
  puts("tperf " TPERF_VERSION);
  return EXIT_SUCCESS;
}

static const struct {
  const char *name;
  int (*run)(int argc, char **argv);
  const char *summary;
} commands[] = {
    {"record", record_main, "Sample the callstacks of a command or of running processes"},
    {"heap", heap_main, "Record where a command or a running process allocates memory"},
    {"top", top_main, "Show the hottest functions, live"},
    {"stacks", stacks_main, "Print every thread's stack now, and what it is blocked in"},
    {"report", report_main, "Show a trace as text, a flame graph, folded stacks or pprof"},
    {"annotate", annotate_main,
     "Show a function's source and instructions, with the share of each"},
    {"diff", diff_main, "Show what changed between two traces"},
    {"script", script_main, "Print each sample in the layout of `perf script`"},
    {"open", open_main, "Show a trace in the Perfetto UI"},
    {"push", push_main, "Send traces to an OpenTelemetry Collector or to Pyroscope"},
    {"symbolize", symbolize_main, "Name a trace's frames from debug files that were found later"},
    {"list", list_main, "List the events that work on this machine"},
    {"doctor", doctor_main, "Check permissions and limits, and say how to mend them"},
    {"daemon", perf_daemon_main, "Run as traced_perf, which serves Perfetto's tracing service"},
    {"version", version_main, "Print the version"},
};

static const char closing_help[] =
    "\n`tperf COMMAND --help` lists a command's options.\n"
    "\n"
    "Examples:\n"
    "  tperf record -- python3 slow.py\n"
    "  tperf report -o flame.html\n";

static void print_help(FILE *out) {
  fputs("Usage: tperf COMMAND [OPTION]...\n\nA callstack profiler that writes Perfetto traces.\n\n",
        out);
  for (size_t i = 0; i < COUNT_OF(commands); i++)
    fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
  fputs(closing_help, out);
}

// Keeps a file that we open from taking the place of a standard stream that is closed. Messages may
// go nowhere, but data may not: what stands in for stdin and stdout fails as a closed one does.
static void reserve_standard_streams(void) {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
    if (fcntl(fd, F_GETFD) >= 0) continue;
    if (fd == STDERR_FILENO) file_open_null();
    if (fd != STDERR_FILENO) (void)!open("/", O_PATH | O_CLOEXEC);
  }
}

static int run(int argc, char **argv) {
  struct spelling spelling = {.word = argv[0]};
  for (size_t i = 0; i < COUNT_OF(commands); i++) {
    if (!strcmp(argv[0], commands[i].name)) return commands[i].run(argc, argv);
    spelling_offer(&spelling, commands[i].name);
  }
  log_line("there is no command '%s'%s `tperf --help` lists them", argv[0],
           spelling_hint(&spelling, "", ";"));
  return EXIT_USAGE;
}

static int start(int argc, char **argv) {
  helper_main_if_asked(argc, argv);
  tracer_main_if_asked(argc, argv);
  if (argc && !strcmp(text_last_path_part(argv[0]), "traced_perf"))
    return perf_daemon_main(argc, argv);
  reserve_standard_streams();
  atexit(output_file_flush_stdout);
  if (argc < 2) {
    print_help(stderr);
    return EXIT_USAGE;
  }
  if (!strcmp(argv[1], "help") && argc > 2) return run(2, (char *[]){argv[2], "--help", NULL});
  if (!strcmp(argv[1], "--version")) return version_main(1, argv + 1);
  if (strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0 && strcmp(argv[1], "help") != 0)
    return run(argc - 1, argv + 1);
  print_help(stdout);
  return EXIT_SUCCESS;
}

int main(int argc, char **argv) { return large_stack_run(start, argc, argv); }
