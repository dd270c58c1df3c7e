#include "src/profiling/capture/perf/rss_trigger.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <tracefs/tracefs.h>

#include "src/base/file.h"
#include "src/profiling/capture/perf/kernel_limits.h"

#define STATE_FOLDER "/run/tperf"
#define STATE_FILE STATE_FOLDER "/rss_stat_throttled"
#define EVENT_NAME "rss_stat_throttled"
#define EVENT_FILE "synthetic_events"
#define EVENT_TEXT EVENT_NAME " unsigned int mm_id; unsigned int curr; int member; long size"
#define TRIGGER_FILE "events/kmem/rss_stat/trigger"
// The variable's name tells our trigger from one that another program makes for the same event.
#define OUR_VARIABLE "tperf_step"
#define TRIGGER_TEXT                                                                             \
  "hist:keys=mm_id,member:" OUR_VARIABLE "=size/0x80000:onchange($" OUR_VARIABLE ")." EVENT_NAME \
  "(mm_id,curr,member,size)"

// The bytes of the state file that are locked: one while tracefs is changed, one by every user.
enum { CHANGE_LOCK, USE_LOCK };

struct state {
  char boot_id[37];
  char made_event;  // '1' or '0'.
};

static bool lock(int fd, int command, short type, off_t byte) {
  struct flock range = {.l_type = type, .l_start = byte, .l_len = 1};
  return !TEMP_FAILURE_RETRY(fcntl(fd, command, &range));
}

static bool tracefs_has(const char *file, const char *text) {
  AUTO_FREE char *contents = tracefs_instance_file_read(NULL, file, NULL);
  return contents && strstr(contents, text);
}

// libtracefs can make a synthetic event only from a pair of events, so we write the text ourselves.
static bool tracefs_append(const char *file, const char *text) {
  return tracefs_instance_file_append(NULL, file, text) > 0;
}

static bool has_event(void) { return tracefs_has(EVENT_FILE, EVENT_NAME "\t"); }
static bool has_trigger(void) { return tracefs_has(TRIGGER_FILE, EVENT_NAME); }

static struct state state_of_this_boot(bool made_event) {
  struct state state = {.made_event = made_event ? '1' : '0'};
  AUTO_BUFFER struct buffer id = {0};
  if (file_read(&id, sizeof state.boot_id, "/proc/sys/kernel/random/boot_id"))
    memcpy(state.boot_id, id.data, id.size);
  return state;
}

static bool write_state(int fd, bool made_event) {
  struct state state = state_of_this_boot(made_event);
  return pwrite(fd, &state, sizeof state, 0) == sizeof state;
}

static bool did_make_event(int fd) {
  struct state stored, made = state_of_this_boot(true);
  return pread(fd, &stored, sizeof stored, 0) == sizeof stored &&
         !memcmp(&stored, &made, sizeof made);
}

// The record comes first, so that there is no moment at which a kill leaves something unlisted.
static bool make_what_is_missing(int fd) {
  if (!has_event() && (!write_state(fd, true) || !tracefs_append(EVENT_FILE, EVENT_TEXT "\n")))
    return false;
  return has_trigger() || tracefs_append(TRIGGER_FILE, TRIGGER_TEXT "\n");
}

// Closes the file.
static void leave(int fd) {
  AUTO_CLOSE int owned = fd;
  if (owned < 0 || !event_spec_find_tracefs() || !lock(owned, F_OFD_SETLKW, F_WRLCK, CHANGE_LOCK) ||
      !lock(owned, F_OFD_SETLK, F_WRLCK, USE_LOCK)) {
    return;
  }
  if (tracefs_has(TRIGGER_FILE, OUR_VARIABLE)) tracefs_append(TRIGGER_FILE, "!" TRIGGER_TEXT "\n");
  // The kernel refuses while another program uses the event. It then stays listed, for next time.
  if (did_make_event(owned) && has_event()) tracefs_append(EVENT_FILE, "!" EVENT_TEXT "\n");
  if (!has_event()) write_state(owned, false);
}

void rss_trigger_release(struct rss_trigger *trigger) {
  if (trigger->is_held) leave(trigger->state);
  trigger->is_held = false;
}

void rss_trigger_clean_up(void) { leave(open(STATE_FILE, O_RDWR | O_NOFOLLOW | O_CLOEXEC)); }

static bool restore(const struct rss_trigger *trigger) {
  bool is_there = lock(trigger->state, F_OFD_SETLKW, F_WRLCK, CHANGE_LOCK) &&
                  lock(trigger->state, F_OFD_SETLK, F_RDLCK, USE_LOCK) &&
                  make_what_is_missing(trigger->state);
  lock(trigger->state, F_OFD_SETLK, F_UNLCK, CHANGE_LOCK);
  return is_there;
}

void rss_trigger_check(struct rss_trigger *trigger, struct trace_notes *notes) {
  if (trigger->is_held && !has_trigger() && restore(trigger)) {
    trace_notes_say(notes, "another program removed the trigger of " EVENT_NAME
                           "; it is back, and up to a second of its events is missing");
  }
}

// Null on success, or else why it cannot work.
static const char *acquire(struct rss_trigger *trigger, struct event_spec spec) {
  mkdir(STATE_FOLDER, 0700);
  trigger->state = open(STATE_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
  trigger->is_held = trigger->state >= 0;
  if (trigger->is_held ? !restore(trigger) : !has_trigger()) {
    return trigger->is_held && errno != EACCES && errno != EROFS
               ? "this kernel has no histogram triggers"
               : "we may not write to tracefs and " STATE_FOLDER;
  }
  struct error error;
  if (!event_spec_resolve(&spec, &error)) return NULL;  // The config is refused for this later.
  spec.attr.disabled = true;
  AUTO_CLOSE int fd = kernel_open_event(&spec.attr, -1, sched_getcpu(), -1);
  return fd < 0 && errno != EACCES && errno != EPERM ? "sampling a synthetic event needs Linux 7.2"
                                                     : NULL;
}

static bool is_throttled_event(const struct event_spec *spec) {
  const char *name = spec->tracepoint ? spec->tracepoint->name : NULL;
  return name && (!strcmp(name, "synthetic/" EVENT_NAME) || !strcmp(name, "synthetic:" EVENT_NAME));
}

void rss_trigger_prepare(struct rss_trigger *trigger, struct capture_config *config,
                         struct trace_notes *notes) {
  const char *obstacle = NULL;
  VECTOR_EACH (spec, &config->events) {
    if (!is_throttled_event(spec) || !event_spec_find_tracefs()) continue;
    if (!trigger->is_held && !obstacle) obstacle = acquire(trigger, *spec);
    // The new name is the shorter.
    if (obstacle) snprintf(spec->tracepoint->name, strlen(spec->tracepoint->name), "kmem/rss_stat");
  }
  if (!obstacle) return;
  rss_trigger_release(trigger);
  trace_notes_say(notes,
                  "using kmem/rss_stat, which fires about a hundred times as often, in place of "
                  "synthetic/" EVENT_NAME ": %s",
                  obstacle);
}
