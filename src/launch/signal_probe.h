// Tells a signal that was sent to our whole process group, as Ctrl-C is, from one that was sent to
// us alone. The kernel does not say which it was, so a spare process waits in the group: the first
// kind ends it, and the second does not.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// All zeros is no probe.
struct signal_probe {
  pid_t pid;
  int exit_pipe;  // The probe exits when this is closed, so it never outlives us.
};

// Call this before any signal has a handler. A failure leaves errno set.
bool signal_probe_start(struct signal_probe *probe);
// Ends the probe. Returns the first signal that the group was sent, or zero.
int signal_probe_stop(struct signal_probe *probe);
