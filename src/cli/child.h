// The command that tperf runs. It is forked early and held before its exec, so that it inherits
// nothing of ours and its first instruction can be sampled.
#pragma once

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "src/base/error.h"
#include "src/base/vector.h"

// All zeros is no command.
struct child {
  char **command;
  pid_t pid;  // Zero once it is reaped.
  int gate;
  VECTOR(int) family;  // Descriptors of the descendants that we have signalled.
  bool was_signalled;
  int wait_status;
  struct rusage usage;  // Includes the descendants that were waited for.
};

// With `yields_stdout`, what the command prints there goes to stderr instead. `variables` is null,
// or a list of NAME=VALUE for its environment that ends with null.
bool child_fork(struct child *child, char **command, char **variables, bool yields_stdout,
                struct error *error);
// Lets it exec. False if that fails.
bool child_release(struct child *child, struct error *error);
// Signals the command and its descendants.
void child_signal(struct child *child, int signal);
// Waits for it.
void child_reap(struct child *child);
// Kills it if it has not been reaped, and what remains of a family that we have signalled.
void child_deinit(struct child *child);
