// How much a wait stands for, under a capture that sees only some of a thread's waits.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// All zeros is one wait, whose length is known.
struct wait_estimate {
  bool is_estimate;
  uint32_t count;      // The thread's waits that this one stands for, itself too. Zero if unknown.
  uint64_t others_ns;  // The length of those others. The wait is to begin so much earlier.
};
