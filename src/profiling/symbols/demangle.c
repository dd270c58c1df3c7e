#include "src/profiling/symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

// A short mangled name can stand for one of any length, or keep libiberty in a loop for years with
// no output. A real one takes microseconds.
enum { MAX_CPU_NS = 50 * 1000 * 1000 };
enum interruption { NO_INTERRUPTION, TOO_LONG, TOO_SLOW };

struct sink {
  struct buffer *text;
  sigjmp_buf way_out;
};

// A timer on the thread's CPU clock, which lasts as long as the process.
static _Thread_local struct {
  bool exists;
  timer_t timer;
  struct sink *sink;
} watch;

static void on_too_slow(int number UNUSED) {
  if (watch.sink) siglongjmp(watch.sink->way_out, TOO_SLOW);
}

static bool create_watch(void) {
  struct sigevent event = {
      .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM, ._sigev_un._tid = gettid()};
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGVTALRM);
  pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
  sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = on_too_slow, .sa_flags = SA_NODEFER},
            NULL);
  return !timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &watch.timer);
}

// Null stops it.
static void set_watch(struct sink *sink) {
  if (sink == watch.sink) return;
  watch.sink = sink;
  timer_settime(watch.timer, 0, &(struct itimerspec){.it_value.tv_nsec = sink ? MAX_CPU_NS : 0},
                NULL);
}

// The callback interfaces keep their state on the stack, so leaving them by a jump is safe.
static void append(const char *part, size_t size, void *context) {
  struct sink *sink = context;
  buffer_append(sink->text, part, MIN(size, MAX_DEMANGLED_BYTES - sink->text->size));
  if (sink->text->size == MAX_DEMANGLED_BYTES) siglongjmp(sink->way_out, TOO_LONG);
}

// Only a reference to an earlier part, by S or T, makes a C++ name stand for more than it spells,
// and each can at most double that. Most names have few, and need not pay two system calls for the
// timer.
static bool is_surely_quick(const char *name) {
  enum { MAX_BYTES = 256, MAX_REFERENCES = 6 };
  size_t length = 0, references = 0;
  for (; name[length] && length <= MAX_BYTES; length++)
    references += name[length] == 'S' || name[length] == 'T';
  return name[1] == 'Z' && length <= MAX_BYTES && references <= MAX_REFERENCES;
}

static bool try_languages(const char *name, struct sink *sink) {
  switch (sigsetjmp(sink->way_out, 0)) {
    case TOO_LONG:
      return buffer_append(sink->text, "...", 3);
    case TOO_SLOW:
      return false;
    default:
      if (!is_surely_quick(name)) set_watch(sink);
  }
  // Rust's older scheme is also valid as C++, so Rust goes first.
  if (rust_demangle_callback(name, 0, append, sink)) return true;
  buffer_clear(sink->text);
  return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP, append, sink);
}

const char *demangle(const char *name, struct buffer *scratch) {
  if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R')) return name;
  if (!watch.exists) watch.exists = create_watch();
  buffer_clear(scratch);
  // With all the room made first, no jump comes out of an allocation of ours.
  if (!watch.exists || !buffer_room(scratch, MAX_DEMANGLED_BYTES + sizeof "...")) return name;
  struct sink sink = {.text = scratch};
  bool is_stub = !strcmp(strchrnul(name, '@'), PLT_SUFFIX);
  AUTO_FREE char *function = is_stub ? strndup(name, strcspn(name, "@")) : NULL;
  bool is_readable = try_languages(function ?: name, &sink);
  set_watch(NULL);
  if (!is_readable || !buffer_append_string(scratch, is_stub ? PLT_SUFFIX : "")) return name;
  return (const char *)scratch->data;
}
