#include "src/profiling/waits/wait_signs.h"

#include <fnmatch.h>

#include "src/base/hash_map.h"
#include "src/profiling/frames/frame_kinds.h"
#include "src/profiling/frames/frame_owner.h"
#include "src/profiling/frames/short_name.h"
#include "src/profiling/runtimes/runtimes.h"

enum {
  MOST_SHALLOW_FRAMES = 2,
  // How many frames from the C library each of these may be.
  PROGRAM_REACH = 6,
  EVENT_LOOP_REACH = 4,
  LOCK_NAME_REACH = 3,
};

#define LOCK_NAMES                                                                              \
  "@(*[_:.]lock?(_slow|_slowpath|_contended|_shared|_exclusive)|lock_*|*Lock?(Slow|SlowLoop)|*" \
  "LockAcquire*)"

// Each is weak, since a runtime builds its own waits from these.
static const struct wait_rule c_library_rules[] = {
    {"*@(mutex_*(timed|clock|cond_)lock|rwlock_*lock|lll_lock_wait)*", .reason = REASON_LOCK,
     .is_weak = true},
    {"*@(cond_*wait|pthread_*join)*", .reason = REASON_IDLE, .is_weak = true},
    {0},
};

// Those of libuv, libevent, libev, GLib, Redis, nginx and Tokio.
#define EVENT_LOOPS                                                                       \
  "@(uv__io_poll|uv_run|event_base_loop|ev_run|g_main_loop_run|g_main_context_iteration|" \
  "aeMain|aeProcessEvents|ngx_process_events_and_timers|tokio::runtime::*::@(turn|park*))"

// PostgreSQL makes all its waits in one function, so only the callers tell them apart.
static const struct wait_rule program_rules[] = {
    {"@(ProcSleep|LWLockAcquire*|LWLockWaitForVar|LockBufferForCleanup)", .reason = REASON_LOCK},
    {"pg_sleep", .reason = REASON_SLEEP},
    {"PostgresMain", .callee = "@(pq_getbyte|SocketBackend|ReadCommand)", .reason = REASON_IDLE},
    {"*Main", .callee = "@(WaitLatch*|WaitEventSetWait|ServerLoop)", .reason = REASON_IDLE},
    {"@(PostmasterMain|StartAutoVacLauncher)", .callee = "", .reason = REASON_IDLE},
    {"@(secure_read|secure_write)", .reason = REASON_NETWORK, .is_weak = true},
    {0},
};

static const struct wait_rule lock_name_rule = {LOCK_NAMES, .reason = REASON_LOCK, .is_weak = true};
static const struct wait_rule unknown_rule = {"*", .reason = REASON_OTHER, .is_weak = true};

struct search {
  struct wait_signs signs;
  const char *callees[2];  // The last native function, and the last of a language.
  size_t own_frames, markers, frames_past_c_library;
  uint64_t first_module;  // The hash of the name of the one that calls the C library.
  bool has_left_first_module;
  bool has_passed_user;
  bool has_user_side;
  bool has_innermost_of_language;
  struct buffer scratch;
};

static bool matches(const char *glob, const char *text) {
  return !glob || !fnmatch(glob, text, FNM_EXTMATCH);
}

// A rule further out replaces only a weak one.
static void try_rules(struct search *search, const struct wait_rule *rules, const char *name,
                      const struct named_frame *frame) {
  for (const struct wait_rule *rule = rules; rule && rule->function; rule++) {
    if ((search->signs.rule && !search->signs.rule->is_weak) || !matches(rule->function, name) ||
        !matches(rule->place, frame->is_language ? frame->file : frame->module) ||
        !matches(rule->callee, search->callees[frame->is_language]))
      continue;
    search->signs.rule = rule;
    return;
  }
}

// The lock that a wait for a condition takes again is still a lock.
static void take_c_library(struct search *search, const char *name,
                           const struct named_frame *frame) {
  struct wait_signs *signs = &search->signs;
  signs->is_in_c_library = true;
  if (!signs->rule) try_rules(search, c_library_rules, name, frame);
  if (!signs->call)
    signs->call = wait_call_of_function(frame_plain_name(name, frame->module, &search->scratch));
  if (!signs->call && (signs->rule || strstr(name, "futex"))) signs->call = WAIT_IN_FUTEX;
}

static void take_caller(struct search *search, const char *name, const struct named_frame *frame) {
  size_t distance = ++search->frames_past_c_library;
  if (!frame->is_language && strstr(name, "::"))
    name = short_name(name, NAME_BASE, &search->scratch);
  RUNTIMES_EACH (runtime)
    if (!search->has_passed_user) try_rules(search, runtime->names->wait_rules, name, frame);
  if (frame->is_language || search->signs.has_language) return;
  if (distance <= PROGRAM_REACH) try_rules(search, program_rules, name, frame);
  uint64_t module = hash_bytes(frame->module, strlen(frame->module));
  search->first_module = search->first_module ?: module;
  search->has_left_first_module |= module != search->first_module;
  search->signs.is_in_event_loop |=
      distance <= EVENT_LOOP_REACH && !search->has_left_first_module && matches(EVENT_LOOPS, name);
  const struct wait_rule *rule = search->signs.rule;
  if (distance <= LOCK_NAME_REACH && (!rule || rule->is_weak) && !frame->is_runtime &&
      matches(LOCK_NAMES, name))
    search->signs.rule = &lock_name_rule;
}

// One that is linked statically shows only by its names.
static bool may_be_in_c_library(const struct named_frame *frame, const char *name) {
  return frame_is_in_c_library(frame) ||
         (!frame->is_language && !frame->is_runtime && *frame->file != '/' &&
          (names_match(name, PATTERNS("^__futex", "^__pthread", "^___pthread", "^__lll", "^__GI_",
                                      "^__libc_", "^__syscall_cancel", "^__internal_syscall")) ||
           wait_call_of_function(name)));
}

static void take_frame(struct search *search, const struct named_frame *frame) {
  const char *name = frame->is_unnamed ? "" : frame->function;
  if (!strcmp(frame->path, "/kernel")) {
    search->signs.is_kernel_thread |= !strcmp(name, "kthread");
    return;
  }
  search->has_user_side = true;
  search->markers += !strcmp(frame->module, "[tperf]");
  bool is_c_library = !search->frames_past_c_library && may_be_in_c_library(frame, name);
  if (is_c_library) {
    take_c_library(search, name, frame);
  } else {
    take_caller(search, name, frame);
  }
  enum frame_owner owner = is_c_library ? OWNER_SYSTEM : frame_owner_of(frame);
  search->own_frames += owner != OWNER_SYSTEM;
  search->has_passed_user |= owner == OWNER_USER;
  search->signs.has_language |= frame->is_language;
  search->has_innermost_of_language |= frame->is_language && !search->markers;
  search->callees[frame->is_language] = name;
}

static bool is_settled(const struct search *search) {
  return search->has_passed_user && search->own_frames > MOST_SHALLOW_FRAMES &&
         search->frames_past_c_library >= PROGRAM_REACH;
}

struct wait_signs wait_signs_find(wait_frame_source *next_frame, void *context, bool is_task) {
  struct search search = {.callees = {"", ""}};
  for (struct named_frame frame; !is_settled(&search) && next_frame(context, &frame);)
    take_frame(&search, &frame);
  buffer_deinit(&search.scratch);
  if (search.signs.rule && search.signs.rule->needs_language && !search.has_innermost_of_language)
    search.signs.rule = &unknown_rule;
  bool is_whole = search.has_user_side && search.markers == is_task;  // A task's root is a marker.
  search.signs.is_shallow = is_whole && search.own_frames <= MOST_SHALLOW_FRAMES;
  search.signs.has_only_system_code = is_whole && !search.own_frames;
  return search.signs;
}

bool wait_signs_is_primitive(const char *function) {
  return matches(
      "@(*[mM]utex*[_:]@(lock|Lock)*|*lock_@(slow|slowpath|contended)|WaitEventSetWait*|WaitLatch*|"
      "ProcSleep|WaitOnLock|LockAcquire*|LockTuple|XactLockTableWait|LWLock*|ConditionVariable*"
      "Sleep)",
      function);
}
