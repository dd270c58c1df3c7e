#include "src/profiling/process/stall_guard.h"

#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <sys/queue.h>
#include <ucontext.h>
#include <uv.h>

#include "src/base/clock.h"
#include "src/base/file.h"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

enum { TICK_US = 50 * 1000, STACK_BYTES = 256 * 1024, MAX_THREADS = 1024 };

// A stack that no thread is running on.
struct saved_stack {
  ucontext_t context;
  void *fiber;
};

// A thread that is, was or may become the loop thread. None ever ends, since frames on the caller's
// stack may hold the address of its errno. On its own stack it blocks every signal, so that none is
// sent to it while it is stalled.
struct guard_thread {
  struct saved_stack stack;
  pid_t tid;
  clockid_t cpu_clock;
  struct guarded_call call;
  _Alignas(max_align_t) uint8_t data[STALL_GUARD_DATA_BYTES];
  LIST_ENTRY(guard_thread) link;
};

// A process has one loop thread, and this state outlives everything that calls the guard.
static struct {
  pthread_mutex_t watch;  // The watching thread holds it, and spare ones wait for it.
  pthread_mutex_t mutex;
  pthread_cond_t has_call;
  struct guard_thread *loop;
  uint64_t call_events;  // Counts the starts and ends of calls, so it is odd during one.
  size_t threads;
  size_t spares;  // With the one that watches.
  LIST_HEAD(, guard_thread) stalled;
  struct saved_stack caller;  // The loop thread's alone.
} guard = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
           .has_call = PTHREAD_COND_INITIALIZER};

static void switch_stacks(struct saved_stack *from, struct saved_stack *to) {
#ifdef __SANITIZE_THREAD__
  from->fiber = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(to->fiber ?: __tsan_create_fiber(0), 0);
#endif
  swapcontext(&from->context, &to->context);
}

static void identify(struct guard_thread *self) {
  self->tid = gettid();
  pthread_getcpuclockid(pthread_self(), &self->cpu_clock);
}

static void run_spare(void *unused);

static bool add_spare(void) {
  uv_thread_t thread;
  uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, STACK_BYTES};
  if (guard.threads == MAX_THREADS || uv_thread_create_ex(&thread, &options, run_spare, NULL))
    return false;
  guard.threads++;
  guard.spares++;
  return true;
}

// Makes the caller's calls, until one is given up. Returns as a spare, once that one has ended.
static void make_calls(struct guard_thread *self) {
  for (;; switch_stacks(&self->stack, &guard.caller)) {
    pthread_mutex_lock(&guard.mutex);
    if (!guard.spares) add_spare();
    guard.call_events++;
    pthread_mutex_unlock(&guard.mutex);
    pthread_cond_signal(&guard.has_call);
    self->call.run(self->data);
    pthread_mutex_lock(&guard.mutex);
    bool is_given_up = guard.loop != self;
    guard.call_events += !is_given_up;
    pthread_mutex_unlock(&guard.mutex);
    if (is_given_up) break;
  }
  self->call.discard(self->data);
  pthread_mutex_lock(&guard.mutex);
  LIST_REMOVE(self, link);
  guard.spares++;
  pthread_mutex_unlock(&guard.mutex);
}

// A thread that only waits for a CPU is not stalled.
static bool is_asleep(pid_t tid) {
  AUTO_BUFFER struct buffer status = {0};
  return file_read(&status, KIB, "/proc/self/task/%d/status", tid) &&
         !strstr((const char *)status.data, "\nState:\tR");
}

// Returns as the loop thread. While there are no calls, it does not wake.
static void watch(struct guard_thread *self) {
  pthread_mutex_lock(&guard.watch);
  pthread_mutex_lock(&guard.mutex);
  for (bool is_stalled = false; !is_stalled;) {
    uint64_t call_events = guard.call_events, used_ns = clock_ns(guard.loop->cpu_clock);
    pthread_mutex_unlock(&guard.mutex);
    usleep(TICK_US);
    pthread_mutex_lock(&guard.mutex);
    while (guard.call_events == call_events && call_events % 2 == 0)
      pthread_cond_wait(&guard.has_call, &guard.mutex);
    is_stalled = guard.call_events == call_events && clock_ns(guard.loop->cpu_clock) == used_ns &&
                 is_asleep(guard.loop->tid);
  }
  LIST_INSERT_HEAD(&guard.stalled, guard.loop, link);
  guard.loop = self;
  guard.call_events++;
  guard.spares--;
  pthread_mutex_unlock(&guard.mutex);
  pthread_mutex_unlock(&guard.watch);
}

static void stand_by(struct guard_thread *self) {
  for (;;) {
    watch(self);
    switch_stacks(&self->stack, &guard.caller);
    make_calls(self);
  }
}

static void run_spare(void *unused UNUSED) {
  struct guard_thread self = {0};
  identify(&self);
  stand_by(&self);
}

static void run_first(void) {
  struct guard_thread *self = guard.loop;
  make_calls(self);
  stand_by(self);
}

// The first loop thread's own stack is the caller's, so it needs another for the calls.
static struct guard_thread *first_thread(void) {
  static struct guard_thread first;
  static _Alignas(16) uint8_t stack[STACK_BYTES];
  ucontext_t *context = &first.stack.context;
  identify(&first);
  getcontext(context);
  context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  sigfillset(&context->uc_sigmask);
  makecontext(context, run_first, 0);
  return &first;
}

static bool is_stalled(uint64_t key) {
  const struct guard_thread *thread;
  pthread_mutex_lock(&guard.mutex);
  LIST_FOREACH(thread, &guard.stalled, link) {
    if (thread->call.key == key) break;
  }
  pthread_mutex_unlock(&guard.mutex);
  return thread;
}

bool stall_guard_run(struct guarded_call call, void *data, size_t size) {
  assert(size <= STALL_GUARD_DATA_BYTES);
  if (!guard.loop) guard.loop = first_thread();
  struct guard_thread *thread = guard.loop;
  if (is_stalled(call.key)) return false;
  thread->call = call;
  memcpy(thread->data, data, size);
  switch_stacks(&guard.caller, &thread->stack);
  return guard.loop == thread && memcpy(data, thread->data, size);
}
