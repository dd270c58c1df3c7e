// tperf: records profiles with no tracing service, and reports on them.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/log.h"
#include "src/base/version.h"
#include "src/cli/commands.h"
#include "src/cli/output_file.h"
#include "src/cli/spelling.h"
#include "src/profiling/capture/stop/tracer/tracer.h"
#include "src/profiling/helper/helper_main.h"

static const struct {
  const char *name;
  int (*run)(int argc, char **argv);
  const char *summary;
} commands[] = {
    {"record", record_main, "Sample the callstacks of a command or of running processes"},
    {"heap", heap_main, "Record where a command allocates memory"},
    {"stacks", stacks_main, "Print every thread's stack now, and what it is blocked in"},
    {"report", report_main, "Show a trace as text, a flame graph, folded stacks or pprof"},
    {"open", open_main, "Show a trace in the Perfetto UI"},
    {"symbolize", symbolize_main, "Name a trace's frames from debug files that were found later"},
    {"list", list_main, "List the events that work on this machine"},
    {"doctor", doctor_main, "Check permissions and limits, and say how to mend them"},
};

static void print_help(FILE *out) {
  fputs("Usage: tperf COMMAND [OPTION]...\n\nA callstack profiler that writes Perfetto traces.\n\n",
        out);
  for (size_t i = 0; i < COUNT_OF(commands); i++)
    fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
  fputs(
      "\n`tperf COMMAND --help` lists a command's options, and `tperf --version` gives the "
      "version.\n"
      "\n"
      "Examples:\n"
      "  tperf record -- python3 slow.py\n"
      "  tperf report -o flame.html\n",
      out);
}

// Keeps a file that we open from taking the place of a standard stream that is closed. Messages may
// go nowhere, but data may not: what stands in for stdin and stdout fails as a closed one does.
static void reserve_standard_streams(void) {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
    if (fcntl(fd, F_GETFD) >= 0) continue;
    if (fd == STDERR_FILENO) (void)!open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (fd != STDERR_FILENO) (void)!open("/", O_PATH | O_CLOEXEC);
  }
}

static int run(int argc, char **argv) {
  struct spelling spelling = {.word = argv[0]};
  for (size_t i = 0; i < COUNT_OF(commands); i++) {
    if (!strcmp(argv[0], commands[i].name)) return commands[i].run(argc, argv);
    spelling_offer(&spelling, commands[i].name);
  }
  log_line("there is no command '%s'; did you mean '%s'? `tperf --help` lists them", argv[0],
           spelling.nearest);
  return EXIT_USAGE;
}

int main(int argc, char **argv) {
  helper_main_if_asked(argc, argv);
  tracer_main_if_asked(argc, argv);
  reserve_standard_streams();
  atexit(output_file_flush_stdout);
  if (argc < 2) {
    print_help(stderr);
    return EXIT_USAGE;
  }
  if (!strcmp(argv[1], "help") && argc > 2) return run(2, (char *[]){argv[2], "--help", NULL});
  if (!strcmp(argv[1], "--version")) {
    puts("tperf " TPERF_VERSION);
  } else if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
    print_help(stdout);
  } else {
    return run(argc - 1, argv + 1);
  }
  return EXIT_SUCCESS;
}
