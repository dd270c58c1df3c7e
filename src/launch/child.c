#include "src/launch/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/profiling/process/proc.h"

static int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

static _Noreturn void wait_and_exec(const struct child_options *options, int start_socket) {
  char start;
  for (char **variable = options->variables; variable && *variable; variable++) putenv(*variable);
  if (options->prints_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
  for (int fd = STDIN_FILENO; options->has_no_terminal && fd <= STDERR_FILENO; fd++)
    if (isatty(fd)) dup2(file_open_null(), fd);
  if (TEMP_FAILURE_RETRY(read(start_socket, &start, 1)) == 1) {
    execvp(options->command[0], options->command);
    send(start_socket, &(int){errno}, sizeof(int), MSG_NOSIGNAL);
  }
  _exit(EXIT_CANNOT_START);
}

// A failure leaves errno set.
static bool fork_and_hold(struct child *child) {
  int ends[2], tracer_ends[2] = {0, -1};
  if (child->options.awaits_descendants || child->options.is_traced) {
    void *shared = mmap(NULL, sizeof *child->reaper, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return false;
    child->reaper = shared;
    child->reaper->command_status = -1;
  }
  if (child->options.is_traced && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, tracer_ends))
    return false;
  AUTO_CLOSE int tracer = tracer_ends[1];
  child->tracer = tracer_ends[0];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return false;
  child->start_socket = ends[0];
  pid_t pid = fork();
  if (!pid) {
    close(child->start_socket);
    if (child->reaper)
      reaper_start(child->reaper, ends[1], tracer, child->options.awaits_descendants);
    wait_and_exec(&child->options, ends[1]);
  }
  close(ends[1]);
  if (pid < 0) return false;
  signal(SIGCHLD, SIG_DFL);  // If it is ignored, there is no status to wait for.
  child->own_child = pid;
  if (child->reaper && read(child->start_socket, &pid, sizeof pid) != sizeof pid) pid = -ECHILD;
  if (pid < 0) errno = -pid;
  child->pid = MAX(pid, 0);
  return pid > 0;
}

// The kernel does not say whether a signal was sent to us alone, or to our whole process group, as
// Ctrl-C is. So a spare process, the probe, waits in the group: only the second kind ends it.
// The probe becomes another program, so that `pkill tperf` and `pidof tperf` do not find it.
static _Noreturn void wait_for_end_of(int exit_pipe) {
  signal(SIGINT, SIG_DFL);
  signal(SIGQUIT, SIG_IGN);  // SIGQUIT would leave a core file.
  dup2(exit_pipe, STDIN_FILENO);
  dup2(exit_pipe, STDOUT_FILENO);
  closefrom(STDERR_FILENO);
  prctl(PR_SET_NAME, "cat");
  execle("/bin/cat", "cat", NULL, (char *[]){NULL});
  _exit(read(STDIN_FILENO, &(char){0}, 1) < 0);
}

// A failure leaves errno set.
static bool start_probe(struct child *child) {
  int ends[2] = {-1, -1};
  pid_t pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();
  if (!pid) wait_for_end_of(ends[0]);
  child->probe = MAX(pid, 0);
  child->probe_pipe = ends[1];
  close_at(&ends[0]);
  return pid > 0;
}

// The kernel fixes the exit status when a fatal signal is sent, so ours cannot replace an earlier
// one, even if the probe has not run since.
int child_take_group_signal(struct child *child) {
  int status = 0;
  if (!child->probe) return 0;
  kill(child->probe, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child->probe, &status, 0));
  child->probe = 0;
  return WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL ? WTERMSIG(status) : 0;
}

bool child_fork(struct child *child, struct child_options options, struct error *error) {
  struct sigaction inherited;
  sigaction(SIGINT, NULL, &inherited);
  *child = (struct child){options, .start_socket = -1, .probe_pipe = -1,
                          .starts_ignoring_sigint = inherited.sa_handler == SIG_IGN};
  return (fork_and_hold(child) && start_probe(child)) ||
         error_set(error, "cannot start %s: %s; check ulimit -u and ulimit -n", options.command[0],
                   strerror(errno));
}

static void forget_signalled(struct child *child) {
  VECTOR_EACH (descendant, &child->signalled) close_at(&descendant->pidfd);
  VECTOR_FREE(&child->signalled);
}

void child_deinit(struct child *child) {
  if (!child->options.command) return;
  if (child->own_child) child_signal(child, SIGKILL, CHILD_ALL);
  // A command that has changed its user may be beyond our reach, and its reaper would stay too.
  if (child->own_child && !kill(child->own_child, SIGKILL)) child_reap(child);
  child_take_group_signal(child);
  close_at(&child->probe_pipe);
  close_at(&child->start_socket);
  if (child->tracer) close(child->tracer);
  forget_signalled(child);
  if (child->reaper) munmap(child->reaper, sizeof *child->reaper);
  child->reaper = NULL;
}

bool child_release(struct child *child, struct error *error) {
  const char *program = child->options.command[0];
  int failure = 0;
  send(child->start_socket, "", 1, MSG_NOSIGNAL);
  if (TEMP_FAILURE_RETRY(read(child->start_socket, &failure, sizeof failure)) <= 0) return true;
  const char *remedy = failure != ENOENT      ? "check that it is a program that you may run"
                       : strchr(program, '/') ? "check its path, and that of its interpreter"
                                              : "check PATH, or give a path such as ./program";
  return error_set(error, "cannot start %s: %s; %s", program, strerror(failure), remedy);
}

void child_reap(struct child *child) {
  int wait_status = 0;
  if (!child->own_child) return;
  struct rusage usage = {0};
  TEMP_FAILURE_RETRY(wait4(child->own_child, &wait_status, 0, &usage));
  child->kernel_ns = timeval_ns(usage.ru_stime);
  child->cpu_ns = timeval_ns(usage.ru_utime) + child->kernel_ns;
  child->wakeups = usage.ru_nvcsw;
  child->own_child = 0;
  if (child->reaper) {
    child->cpu_ns -= MIN(child->reaper->tracer_cpu_ns, child->cpu_ns);
    wait_status = child->reaper->command_status;
  }
  child->status = wait_status < 0 ? EXIT_FAILURE : shell_status(wait_status);
  child->is_status_unknown = wait_status < 0 && !child->was_signalled;
  if (child->is_status_unknown)
    log_line(
        "the status of %s is unknown, and it may still run, since the process of ours that "
        "waited for it was killed",
        child->options.command[0]);
}

static bool is_of_command(const struct child *child, pid_t pid) {
  return !(child->reaper && pid == child->reaper->tracer) &&
         proc_descends_from(&(struct proc){0}, pid, child->own_child);
}

// The descriptor comes first, so that it cannot be of a stranger who was given the same pid.
static void note_if_descendant(struct child *child, pid_t pid) {
  AUTO_CLOSE int fd = pidfd_open(pid, 0);
  if (fd >= 0 && is_of_command(child, pid) && !pidfd_send_signal(fd, 0, NULL, 0) &&
      VECTOR_PUSH(&child->signalled, (struct descendant){pid, fd}))
    take_fd(&fd);
}

// Our own child needs no descriptor: its pid is not given out again until we reap it.
static void send_signal(struct descendant process, int signal) {
  if (process.pidfd < 0) kill(process.pid, signal);
  if (process.pidfd >= 0) pidfd_send_signal(process.pidfd, signal, NULL, 0);
}

// A stopped process must go on before it can act on the signal.
static void deliver(struct descendant process, int signal, enum child_recipients recipients) {
  if (recipients == CHILD_OUTSIDE_OUR_GROUP && getpgid(process.pid) == getpgrp()) return;
  send_signal(process, signal);
  send_signal(process, SIGCONT);
}

// All are listed before any is signalled. Without a reaper, those whose parent has died can no
// longer be found, so the earlier list is kept.
void child_signal(struct child *child, int signal, enum child_recipients recipients) {
  child->was_signalled = true;
  if (child->options.awaits_descendants) forget_signalled(child);
  if (child->own_child)
    PROC_EACH (pid, &(struct proc){0}, 0) note_if_descendant(child, pid);
  if (child->own_child && !child->reaper)
    deliver((struct descendant){child->pid, -1}, signal, recipients);
  VECTOR_EACH (descendant, &child->signalled) deliver(*descendant, signal, recipients);
}

// A reaper may have reaped the command, whose pid may then be a stranger's.
static bool leads_own_group(const struct child *child) {
  return child->own_child && getpgid(child->pid) == child->pid &&
         (!child->reaper || is_of_command(child, child->pid));
}

void child_pass_on_group_signal(const struct child *child, int signal) {
  if (leads_own_group(child)) killpg(child->pid, signal);
}

bool child_gets_group_signals(const struct child *child) {
  if (leads_own_group(child)) return true;
  if (!child->reaper) return getpgid(child->pid) == getpgrp();
  PROC_EACH (pid, &(struct proc){0}, 0)
    if (getpgid(pid) == getpgrp() && is_of_command(child, pid)) return true;
  return false;
}

bool child_ignores_sigint(const struct child *child) {
  AUTO_BUFFER struct buffer status = {0};
  if (!child->starts_ignoring_sigint) return false;
  return !file_read(&status, 64 * KIB, "/proc/%d/status", child->pid) ||
         proc_parse_status(&status, "\nSigIgn:", 16) & 1U << (SIGINT - 1);
}

bool child_has_ended(const struct child *child) {
  VECTOR_EACH (descendant, &child->signalled) {
    if (poll(&(struct pollfd){.fd = descendant->pidfd, .events = POLLIN}, 1, 0) <= 0) return false;
  }
  return !child->own_child;
}

// The kernel does not count the time of descendants that we ended together with their parent.
bool child_has_whole_usage(const struct child *child) {
  return child->options.awaits_descendants || !child->signalled.count;
}
