// What the kernel says of a thread as it leaves its CPU.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum wait_call {
  WAIT_IN_UNKNOWN,
  WAIT_IN_FAULT,  // In no call at all.
  WAIT_IN_FUTEX,
  WAIT_IN_MUTEX,  // A futex that holds what the C library's mutexes hold when they have waiters.
  WAIT_IN_JOIN,   // For the end of a thread or a child, or for a signal.
  WAIT_IN_LOCK,
  WAIT_IN_SLEEP,
  WAIT_IN_POLL,
  WAIT_IN_POLL_OF_ONE,  // Its first argument points to the descriptor.
  WAIT_IN_TRANSFER,     // Its first argument is the descriptor.
  WAIT_IN_SOCKET_CALL,
  WAIT_IN_ACCEPT,
  WAIT_IN_FILE_CALL,
  WAIT_IN_OTHER_CALL,
};

enum wait_descriptor { WAIT_ON_UNKNOWN, WAIT_ON_SOCKET, WAIT_ON_FILE, WAIT_ON_OTHER };

// All zeros says nothing.
struct wait_facts {
  uint8_t call;        // A wait_call.
  uint8_t descriptor;  // A wait_descriptor.
  bool is_preempted;
  bool is_interruptible;  // Whether it is known that a signal would end the wait.
  uint64_t argument;      // The call's first.
};

enum { WAIT_ARGUMENTS = 3 };

// For a call of a 64-bit program. The number is -1 outside any.
struct wait_facts wait_facts_of_call(int64_t number, const uint64_t arguments[WAIT_ARGUMENTS]);

// The call that a function of the C library makes, by its public name.
enum wait_call wait_call_of_function(const char *name);

// By where its link in /proc leads, which may be null, or by its mode.
enum wait_descriptor wait_descriptor_of_link(const char *link);
enum wait_descriptor wait_descriptor_of_mode(uint32_t mode);
