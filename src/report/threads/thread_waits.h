// What each thread of some processes is blocked in, and which other thread it waits for. Only /proc
// is read, and no thread is stopped or woken.
#pragma once

#include "src/base/vector.h"
#include "src/profiling/process/proc.h"

enum thread_state { THREAD_RUNNING, THREAD_BLOCKED, THREAD_STOPPED };
enum awaited_thing { AWAITS_NOTHING, AWAITS_MUTEX, AWAITS_END_OF_THREAD, AWAITS_LOCK_OF_RUNTIME };

struct thread_wait {
  pid_t pid, tid;
  pid_t inner_tid;  // In its own pid namespace, which is how a mutex names its owner.
  char name[THREAD_NAME_BYTES];
  enum thread_state state;
  char *call;  // The system call, or null.
  char *file;  // What that call's descriptor leads to, or null.
  // What the call looks like. Only the stack can confirm a mutex whose owner is not among these.
  enum awaited_thing awaits;
  uint64_t address;  // Of a futex.
  pid_t owner_id;    // As the process knows it.
  const struct thread_wait *owner;
  // The caller may add what a runtime says.
  const char *lock;
  bool holds_interpreter_lock;
};

// Forgets the thread's call, and what that waits for.
void thread_wait_reset(struct thread_wait *thread, enum thread_state state);

typedef VECTOR(struct thread_wait) thread_waits;

// Appends a process's threads, in the order of their ids.
void thread_waits_add(thread_waits *waits, pid_t pid);
// After the last of those: sets each `owner`.
void thread_waits_link(thread_waits *waits);
void thread_waits_deinit(thread_waits *waits);

// Whether the thread is the first of a cycle of threads that wait for each other.
bool thread_waits_starts_deadlock(const thread_waits *waits, const struct thread_wait *thread);
