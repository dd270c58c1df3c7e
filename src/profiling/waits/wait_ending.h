// What a capture knows of a wait once that has ended.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum wait_choice {
  WAIT_ALONE,   // It stands for itself, and its length is known.
  WAIT_SEEN,    // The capture by stopping saw it, and may have missed others before it.
  WAIT_CHOSEN,  // It is one of many short ones, and was kept with a chance by its length.
  WAIT_DROPPED,
};

// All zeros is one wait, of whose end nothing more is known.
struct wait_ending {
  uint8_t choice;  // A wait_choice.
  uint8_t waker;   // A waker_kind.
  bool came_by_network;
  uint32_t count;      // Unless it is alone: the waits that it stands for. Zero if unknown.
  uint64_t queued_ns;  // Its last part, in which the thread lacked only a CPU.
  // What the two parts weigh beyond their own lengths.
  int64_t blocked_extra_ns, queued_extra_ns;
};
