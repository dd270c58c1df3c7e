// The command that tperf runs. It is forked early and held before its exec, so that it inherits
// nothing of ours and its first instruction can be sampled.
// A reaper stands between us and it if we wait for its descendants too, or trace it.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "src/base/error.h"
#include "src/base/vector.h"
#include "src/launch/reaper.h"

enum { EXIT_CANNOT_START = 127 };  // As from a shell.

struct child_options {
  char **command;
  char **variables;       // NAME=VALUE additions to its environment, ending with null. May be null.
  bool prints_to_stderr;  // Whether its stdout goes to our stderr.
  bool awaits_descendants;
  bool is_traced;        // For the capture by stopping.
  bool has_no_terminal;  // Whether /dev/null replaces each standard stream that is a terminal.
};

struct descendant {
  pid_t pid;
  int pidfd;
};

// All zeros is no command.
struct child {
  struct child_options options;
  pid_t pid;         // The command's.
  pid_t own_child;   // The reaper, or else the command. Zero once it is reaped.
  int start_socket;  // A byte on it lets the command exec, and the errno of a failure comes back.
  int tracer;        // A socket to the tracer, or zero if there is none.
  struct reaper_record *reaper;  // Null if there is none.
  pid_t probe;     // A process that only waits for a signal to our group. Zero once it is reaped.
  int probe_pipe;  // The probe exits when this is closed, so it never outlives us.
  bool starts_ignoring_sigint;  // As a script's background job does.
  bool was_signalled;
  bool is_status_unknown;               // Whether its reaper was killed before it ended.
  VECTOR(struct descendant) signalled;  // The processes that we have asked to end.
  int status;                           // Once it is reaped, as a shell would give it.
  uint64_t cpu_ns, kernel_ns;           // With those of the descendants that were waited for.
  uint64_t wakeups;                     // Likewise.
};

// Call this before any signal has a handler. The child needs a deinit whether or not this succeeds.
bool child_fork(struct child *child, struct child_options options, struct error *error);
// Kills what is left of a command that has not been reaped.
void child_deinit(struct child *child);

// Lets the command exec. False if that fails.
bool child_release(struct child *child, struct error *error);
// Waits for `own_child`.
void child_reap(struct child *child);

// Signals the command and its descendants, or only those outside our process group.
enum child_recipients { CHILD_ALL, CHILD_OUTSIDE_OUR_GROUP };
void child_signal(struct child *child, int signal, enum child_recipients recipients);
// The first signal that our whole process group was sent, or zero. Only the first call can tell.
int child_take_group_signal(struct child *child);
// Gives a signal that our group was sent to the command's group, if it has made one of its own. At
// a shell's prompt, that group would have been the terminal's.
void child_pass_on_group_signal(const struct child *child, int signal);
// Whether a process that we wait for is in one of those two groups.
bool child_gets_group_signals(const struct child *child);

// Whether the command was started ignoring SIGINT, and has set no handler since.
bool child_ignores_sigint(const struct child *child);

// Whether the command is reaped, and all that we signalled have exited.
bool child_has_ended(const struct child *child);
// Whether `cpu_ns` is of all the processes that we sampled, as far as we know.
bool child_has_whole_usage(const struct child *child);
