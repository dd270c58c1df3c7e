// tperf list: the events that can be sampled here, found by opening each.
#include <errno.h>
#include <fnmatch.h>
#include <tracefs/tracefs.h>

#include "src/base/log.h"
#include "src/cli/commands/commands.h"
#include "src/cli/options/arguments.h"
#include "src/profiling/capture/perf/access.h"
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
    if (!access_can_sample(counter, access)) continue;
    bool is_hardware = counter >= PB__COUNTER__HW_CPU_CYCLES;
    show(event_names_of_counter(counter).name, is_hardware ? "hardware" : "software", wanted);
    has_hardware |= is_hardware;
  }
  if (!has_hardware && !*wanted)
    log_line("no hardware events: this machine has no PMU, as is usual for a virtual one");
}

// Closing an event on a tracepoint takes tens of milliseconds, so these are not tried.
static void list_tracepoints(enum perf_access access, const char *wanted) {
  const char *tracefs = event_spec_find_tracefs();
  AUTO_FREE char *names = NULL;
  if (!tracefs) {
    log_line(
        "no tracepoints: tracefs is not mounted; run: sudo mount -t tracefs none "
        "/sys/kernel/tracing");
  } else if (access < ACCESS_OWN_TASKS ||
             !(names = tracefs_instance_file_read(NULL, "available_events", NULL))) {
    log_line("no tracepoints: this user may not use them; run with sudo");
  } else {
    for (char *rest = names, *name; (name = strsep(&rest, "\n")) && *name;)
      show(name, "tracepoint", wanted);
  }
}

int list_main(int argc, char **argv) {
  struct arguments arguments = {argc, argv, .help = help};
  arguments_next(&arguments);
  const char *wanted = arguments_operand(&arguments, "");
  enum perf_access access = access_find();
  if (access == ACCESS_NONE) {
    struct error error;
    access_explain(errno, ACCESS_OWN_USER_TIME, &error);
    return exit_status_of(false, &error);
  }
  list_counters(access, wanted);
  list_tracepoints(access, wanted);
  return EXIT_SUCCESS;
}
