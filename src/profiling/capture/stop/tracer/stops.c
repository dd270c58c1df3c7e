#include "src/profiling/capture/stop/tracer/stops.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "src/base/clock.h"
#include "src/profiling/capture/stop/tracer/cut_call.h"

// A thread on another CPU stops within this time. Sleeping for it would keep it waiting for longer.
#define SPIN_NS UINT64_C(60000)
enum { MAX_EVENTS = 4096 };

static struct stop_listener listener;

// The handler of SIGCHLD fills these too. It runs only inside our waits.
static struct {
  pid_t tid;
  int status;
} events[MAX_EVENTS];
static volatile size_t event_count;
static volatile bool has_nobody;

static void collect(int signal UNUSED) {
  int old_errno = errno;
  pid_t tid = 1;
  while (event_count < MAX_EVENTS &&
         (tid = waitpid(-1, &events[event_count].status, WNOHANG | __WALL)) > 0)
    events[event_count++].tid = tid;
  has_nobody = tid < 0;
  errno = old_errno;
}

void stops_init(struct stop_listener chosen) {
  listener = chosen;
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = collect}, NULL);
}

// The call waits for an exec of that process, and an exec waits until we have reaped the threads
// that it has killed while we traced them.
static bool seize(const struct tracer *tracer, pid_t tid) {
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  bool traces_others = tracer->stopping_count || tracer->cut_calls.count;
  if (traces_others) sigprocmask(SIG_UNBLOCK, &child, NULL);
  bool is_seized =
      !ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) && !ptrace(PTRACE_INTERRUPT, tid, 0, 0);
  if (traces_others) sigprocmask(SIG_BLOCK, &child, NULL);
  return is_seized;
}

static void expect_stop(struct tracer *tracer, struct traced_thread *thread) {
  tracer->stopping_count += !thread->is_stopping;
  thread->is_stopping = true;
}

bool stops_request(struct tracer *tracer, struct traced_thread *thread) {
  if (!seize(tracer, thread->tid)) return false;
  expect_stop(tracer, thread);
  for (uint64_t end_ns = clock_ns(CLOCK_MONOTONIC) + SPIN_NS;
       stops_serve(tracer) && thread->is_stopping && clock_ns(CLOCK_MONOTONIC) < end_ns;)
    sched_yield();
  return true;
}

// A thread that has run an exec may come back under its process's id.
static struct traced_thread *take_thread(struct tracer *tracer, pid_t tid) {
  struct traced_thread *thread = hash_map_get(&tracer->threads, tid);
  if (!thread || !thread->is_stopping) return NULL;
  thread->is_stopping = false;
  tracer->stopping_count--;
  return thread;
}

static struct cut_call *take_first_stop(struct tracer *tracer, struct stopped_thread *stopped,
                                        int status) {
  pid_t tid = stopped->tid;
  struct traced_thread *thread = take_thread(tracer, tid);
  struct machine machine;
  if (!thread || !machine_read(tid, &machine)) return NULL;
  bool is_in_call = machine_is_after_call(&machine, thread->process->memory);
  listener.on_stopped(tracer, thread, &machine, is_in_call);
  bool is_group_stop = !stopped->signal && WSTOPSIG(status) != SIGTRAP;
  // With its place kept beforehand, a call that is being finished cannot be forgotten.
  if (!is_in_call || is_group_stop || !hash_map_put(&tracer->cut_calls, tid, tracer)) return NULL;
  stopped->memory = thread->process->memory;  // The listener may have found an exec.
  return cut_call_mend(stopped, &machine);
}

static void take_event(struct tracer *tracer, pid_t tid, int status) {
  struct cut_call *cut = hash_map_get(&tracer->cut_calls, tid);
  if (!WIFSTOPPED(status)) {
    cut_call_destroy(hash_map_remove(&tracer->cut_calls, tid));
    take_thread(tracer, tid);
    if (tid == tracer->command) listener.on_command_exit(tracer, status);
    return;
  }
  long signal = status >> 16 || WSTOPSIG(status) & 0x80 ? 0 : WSTOPSIG(status);
  struct traced_thread *thread = hash_map_get(&tracer->threads, tid);
  struct machine unused;
  struct stopped_thread stopped = {tid, thread ? thread->process->memory : -1, (int)signal,
                                   thread ? &thread->last_given_up : &unused};
  if (!cut) {
    cut = take_first_stop(tracer, &stopped, status);
  } else if (!cut_call_go_on(cut, &stopped, status)) {
    if (thread) listener.on_stopped(tracer, thread, &cut->original, true);
    cut_call_destroy(cut);
    cut = NULL;
  }
  if (cut) hash_map_put(&tracer->cut_calls, tid, cut);
  if (!cut) hash_map_remove(&tracer->cut_calls, tid);
  // One that has just been killed stays ours until it has ended.
  if (ptrace(cut ? PTRACE_SYSCALL : PTRACE_DETACH, tid, 0, signal) && thread)
    expect_stop(tracer, thread);
  // Its entry has used up the interruption that was to end it.
  if (cut && cut_call_is_ending(cut)) ptrace(PTRACE_INTERRUPT, tid, 0, 0);
}

bool stops_serve(struct tracer *tracer) {
  do {
    for (size_t i = 0; i < event_count; i++) take_event(tracer, events[i].tid, events[i].status);
    event_count = 0;
    collect(0);
  } while (event_count);
  return !has_nobody;
}

void stops_end_cut_calls(struct tracer *tracer) {
  for (size_t i = 0; i < tracer->cut_calls.capacity; i++) {
    struct cut_call *cut = tracer->cut_calls.slots[i].value;
    if (!cut) continue;
    cut->must_end = true;
    if (cut_call_is_ending(cut))
      ptrace(PTRACE_INTERRUPT, (pid_t)tracer->cut_calls.slots[i].key, 0, 0);
  }
}
