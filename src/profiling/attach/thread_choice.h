// Finds the threads of a process that a stop will not disturb.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "src/base/vector.h"

struct thread_look {
  pid_t tid;
  uint64_t turns;  // How often it has had a CPU.
  // A wait that began a moment ago may begin again, even if its time-out does.
  bool is_restless;  // Whether it runs, or has since the look before.
  bool is_patient;   // Whether it is in a wait that goes on exactly as if we had not been there.
};

typedef VECTOR(struct thread_look) thread_looks;

// Looks twice, with a short pause. False if the process has gone, or when out of memory.
bool thread_choice_look(pid_t pid, thread_looks *looks);
