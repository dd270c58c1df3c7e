// Why a thread is not running, and what ended its wait. Traces hold these numbers.
#pragma once

enum wait_reason {
  REASON_RUNNING,
  REASON_RUN_QUEUE,
  REASON_LOCK,
  REASON_INTERPRETER_LOCK,
  REASON_NETWORK,
  REASON_DISK,
  REASON_SLEEP,
  REASON_IDLE,   // The thread had no work.
  REASON_OTHER,  // We cannot tell.
  REASON_COUNT,
};

extern const char *const wait_reason_names[REASON_COUNT];

enum waker_kind {
  WAKER_UNSEEN,
  WAKER_NOBODY,    // The wait outlasted the trace.
  WAKER_THREAD,    // One in scope.
  WAKER_STRANGER,  // A thread out of scope, or one of the kernel's.
  WAKER_TIMER,
  WAKER_NETWORK,  // The interrupt for a packet.
  WAKER_INTERRUPT,
  WAKER_COUNT,
};

// The marker that stands for a waker with no stack.
extern const char *const waker_names[WAKER_COUNT];
