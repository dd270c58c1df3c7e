#include "src/launch/reaper.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "src/base/clock.h"
#include "src/profiling/capture/ptrace/tracer/tracer.h"

struct reaper_record *reaper_record_create(void) {
  struct reaper_record *record =
      mmap(NULL, sizeof *record, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (record == MAP_FAILED) return NULL;
  record->command_status = -1;
  return record;
}

// The child has our signals as they were, so that the command inherits tperf's own.
static pid_t fork_and_adopt(const struct reaper_job *job) {
  sigset_t all;
  pid_t child = prctl(PR_SET_CHILD_SUBREAPER, 1) ? -1 : fork();
  if (!child) return 0;
  if (child < 0) {
    send(job->start_socket, &(pid_t){-errno}, sizeof(pid_t), MSG_NOSIGNAL);
    _exit(1);
  }
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  signal(SIGCHLD, SIG_DFL);
  return child;
}

static void start_command(const struct reaper_job *job) {
  pid_t command = fork_and_adopt(job);
  if (!command) job->run_command(job->context);
  job->record->command = command;
  send(job->start_socket, &command, sizeof command, MSG_NOSIGNAL);
}

static pid_t start_tracer(const struct reaper_job *job) {
  struct reaper_record *record = job->record;
  pid_t tracer = fork_and_adopt(job);
  if (tracer) return tracer;
  record->tracer = getpid();
  start_command(job);
  dup2(job->tracer_socket, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  tracer_run(record->command, job->awaits_descendants, &record->command_status);
  _exit(0);
}

_Noreturn void reaper_run(const struct reaper_job *job) {
  struct reaper_record *record = job->record;
  pid_t tracer = job->tracer_socket < 0 ? 0 : start_tracer(job);
  if (!tracer) start_command(job);
  prctl(PR_SET_NAME, "tperf-reaper");
  closefrom(STDIN_FILENO);
  siginfo_t ended;
  while ((tracer || job->awaits_descendants || record->command_status < 0) &&
         !TEMP_FAILURE_RETRY(waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT | __WALL))) {
    int status = 0;
    if (ended.si_pid == tracer) record->tracer_cpu_ns = clock_process_cpu_ns(tracer);
    if (ended.si_pid == tracer) tracer = 0;
    waitpid(ended.si_pid, &status, __WALL);
    // A descendant may be given the same pid.
    if (ended.si_pid == record->command && record->command_status < 0)
      record->command_status = status;
  }
  _exit(0);
}
