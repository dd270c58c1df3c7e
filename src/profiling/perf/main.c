// The program traced_perf.
#include "src/base/large_stack.h"
#include "src/profiling/capture/ptrace/tracer/tracer.h"
#include "src/profiling/perf/perf_daemon.h"

static int start(int argc, char **argv) {
  tracer_main_if_asked(argc, argv);
  return perf_daemon_main(argc, argv);
}

int main(int argc, char **argv) { return large_stack_run(start, argc, argv); }
