// tperf list: the events that can be sampled here, found by opening each.
#include <errno.h>
#include <fnmatch.h>
#include <sched.h>

#include "src/base/file.h"
#include "src/base/log.h"
#include "src/cli/arguments.h"
#include "src/cli/commands.h"
#include "src/profiling/capture/perf/kernel_limits.h"
#include "src/tracing/event_names.h"

static const char help[] =
    "Usage: tperf list [GLOB]\n"
    "\n"
    "Lists the events that this user can sample on this machine, for -e and --follower. Each line\n"
    "is a name and its kind: software, hardware or tracepoint. A word with no * matches any part "
    "of\n"
    "a name.\n"
    "\n"
    "Example:\n"
    "  tperf list 'sched:*'\n";

static void show(const char *name, const char *kind, const char *wanted) {
  if (strstr(name, wanted) || !fnmatch(wanted, name, 0)) printf("%-48s %s\n", name, kind);
}

static void list_counters(enum perf_access access, const char *wanted) {
  bool has_hardware = false;
  for (int counter = 1; counter < PB__COUNTER__SW_DUMMY; counter++) {
    if (!kernel_can_sample(counter, access)) continue;
    bool is_hardware = counter >= PB__COUNTER__HW_CPU_CYCLES;
    show(event_names_of_counter(counter), is_hardware ? "hardware" : "software", wanted);
    has_hardware |= is_hardware;
  }
  if (!has_hardware && !*wanted)
    log_line("no hardware events: this machine has no PMU, as is usual for a virtual one");
}

// Closing an event on a tracepoint takes tens of milliseconds, so these are not tried.
static void list_tracepoints(enum perf_access access, const char *wanted) {
  const char *tracefs = event_spec_find_tracefs();
  AUTO_BUFFER struct buffer names = {0};
  if (!tracefs) {
    log_line(
        "no tracepoints: tracefs is not mounted; run: sudo mount -t tracefs none "
        "/sys/kernel/tracing");
  } else if (access < ACCESS_OWN_TASKS ||
             !file_read(&names, 16 * MIB, "%s/available_events", tracefs)) {
    log_line("no tracepoints: this user may not use them; run with sudo");
  } else {
    for (char *rest = (char *)names.data, *name; (name = strsep(&rest, "\n")) && *name;)
      show(name, "tracepoint", wanted);
  }
}

int list_main(int argc, char **argv) {
  static const struct option flags[] = {{"help", no_argument, NULL, 'h'}, {0}};
  struct arguments arguments = {argc, argv, ":h", flags, .help = help};
  arguments_next(&arguments);
  const char *wanted = arguments_operand(&arguments, "");
  enum perf_access access = kernel_access();
  if (access == ACCESS_NONE) {
    struct error error;
    kernel_explain_access(errno, ACCESS_OWN_USER_TIME, &error);
    log_line("%s", error.message);
    return EXIT_FAILURE;
  }
  list_counters(access, wanted);
  list_tracepoints(access, wanted);
  return EXIT_SUCCESS;
}
