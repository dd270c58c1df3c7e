#include "src/profiling/memory/filter_trial.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/profiling/memory/seccomp_filter.h"

bool filter_trial_run(struct error *error) {
  static bool has_passed;
  if (has_passed) return true;
  volatile int *number =
      mmap(NULL, sizeof *number, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (number == MAP_FAILED) return error_out_of_memory(error);
  pid_t child = fork();
  if (!child) {
    prctl(PR_SET_DUMPABLE, 0);  // A kill leaves no core file.
    seccomp_filter_try_calls(number);
    _exit(0);
  }
  if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
  int fatal = *number;
  munmap((void *)number, sizeof *number);
  if (child < 0) return error_set(error, "cannot start a process; check ulimit -u");
  return (has_passed = fatal < 0) ||
         error_set(
             error,
             "tperf runs under a seccomp filter that would kill a program for system call %d, "
             "which the heap profiler's library makes; allow that call, or fail it with an error",
             fatal);
}
