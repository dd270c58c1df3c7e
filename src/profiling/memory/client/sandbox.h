// A program's seccomp filter may kill it for a call that only this library makes. So we read each
// filter as the program installs it, and from then on do without the calls that it would punish.
#pragma once

#include <stdbool.h>

// What the library's calls are for.
enum sandbox_purpose {
  FOR_SAMPLING = 1,      // The profile ends without these.
  FOR_MAPPINGS = 2,      // The daemon reads them in our place.
  FOR_OTHER_MEMORY = 4,  // A coroutine's stack, and what other threads may change.
  FOR_STARTING = 8,      // After a fork, and before an exec.
  FOR_WRAPPING = 16,     // Only the next program would make these.
  FOR_ANYTHING = 31,
};

// Whether a filter may punish the calls for any of these purposes. A child keeps the answer.
bool sandbox_forbids(unsigned purposes);
