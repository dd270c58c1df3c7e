// Tells a signal that was sent to our whole process group, as Ctrl-C is, from one that was sent to
// us alone. The kernel does not say which it was, so a spare process waits in the group: the first
// kind ends it, and the second does not.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// All zeros is no witness.
struct signal_witness {
  pid_t pid;
  int lifeline;  // A pipe. The witness exits when this is closed, so it never outlives us.
};

// It must come before we handle any signal. A failure leaves errno set.
bool signal_witness_start(struct signal_witness *witness);
// Ends the witness. Returns the first signal that the group was sent, or zero.
int signal_witness_stop(struct signal_witness *witness);
