#include "src/profiling/attach/held_threads.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "src/base/clock.h"

enum { NAP_US = 50 };
// A transfer that we finish may block for as long as its peer likes.
#define MENDING_PATIENCE_NS (10 * NS_PER_S)

bool held_threads_ask(struct held_threads *threads, pid_t tid) {
  if (!VECTOR_RESERVE(&threads->list, threads->list.count + 1) ||
      ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD))
    return false;
  ptrace(PTRACE_INTERRUPT, tid, 0, 0);
  threads->list.items[threads->list.count++] = (struct held_thread){.tid = tid};
  return true;
}

void held_threads_ask_again(struct held_thread *thread) {
  ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
  ptrace(PTRACE_CONT, thread->tid, 0, 0);
  thread->state = THREAD_ASKED;
}

static void take_first_stop(struct held_thread *thread, const struct stopped_thread *stopped,
                            int status) {
  struct machine machine;
  bool is_for_us = status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) == SIGTRAP;
  thread->state = THREAD_HELD;
  if (!machine_read(thread->tid, &machine)) return;
  if ((is_for_us || stopped->signal) && machine_is_after_call(&machine, stopped->memory))
    thread->cut = cut_call_mend(stopped, &machine);
  thread->is_usable = is_for_us && !thread->cut && !machine.is_32_bit;
}

// A thread that has just been killed stays ours until it has ended.
static void go_on(struct held_thread *thread) {
  thread->state = thread->cut ? THREAD_MENDING : THREAD_LET_GO;
  if (ptrace(thread->cut ? PTRACE_SYSCALL : PTRACE_DETACH, thread->tid, 0, (long)thread->signal))
    thread->state = THREAD_MENDING;
  if (thread->cut && cut_call_is_ending(thread->cut)) ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
}

static void forget_cut(struct held_thread *thread) {
  cut_call_destroy(thread->cut);
  thread->cut = NULL;
}

// Returns whether the thread still owes us a stop.
static bool serve(struct held_threads *threads, struct held_thread *thread) {
  int status = 0;
  if (thread->state == THREAD_HELD || thread->state == THREAD_LET_GO) return false;
  pid_t found = waitpid(thread->tid, &status, WNOHANG | __WALL);
  if (!found) return true;
  if (found < 0 || !WIFSTOPPED(status)) {
    forget_cut(thread);
    thread->state = THREAD_LET_GO;
    return false;
  }
  thread->signal = status >> 16 || WSTOPSIG(status) == (SIGTRAP | 0x80) ? 0 : WSTOPSIG(status);
  struct stopped_thread stopped = {thread->tid, threads->memory, thread->signal,
                                   &thread->last_given_up};
  if (thread->state == THREAD_ASKED) return take_first_stop(thread, &stopped, status), false;
  if (thread->cut && !cut_call_go_on(thread->cut, &stopped, status)) forget_cut(thread);
  go_on(thread);
  return thread->state == THREAD_MENDING;
}

void held_threads_await(struct held_threads *threads, uint64_t patience_ns) {
  for (uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + patience_ns;; usleep(NAP_US)) {
    bool is_owed = false;
    VECTOR_EACH (thread, &threads->list) is_owed |= serve(threads, thread);
    if (!is_owed || clock_ns(CLOCK_MONOTONIC) > end_ns) return;
  }
}

void held_threads_release(struct held_threads *threads) {
  uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + MENDING_PATIENCE_NS;
  for (bool is_owed = true; is_owed;) {
    is_owed = false;
    VECTOR_EACH (thread, &threads->list) {
      serve(threads, thread);
      if (thread->state == THREAD_HELD) go_on(thread);
      if (thread->cut && !thread->cut->must_end && clock_ns(CLOCK_MONOTONIC) > end_ns) {
        thread->cut->must_end = true;
        ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
      }
      is_owed |= thread->state != THREAD_LET_GO;
    }
    if (is_owed) usleep(NAP_US);
  }
  VECTOR_FREE(&threads->list);
}
