#include "src/profiling/jit/jit_watcher.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/profiling/helper/requested_file.h"
#include "src/profiling/jit/jit_history.h"

// The pause between looks is a share of the time since the map last changed, within these bounds.
#define MIN_PAUSE_NS NS_PER_MS
#define MAX_PAUSE_NS (100 * NS_PER_MS)
#define UNASKED_NS (10 * NS_PER_S)  // A watch ends this long after the last request.
enum { QUIET_PER_PAUSE = 16, MAX_LOOKS = 1024, STACK_BYTES = 256 * 1024 };

struct watch {
  pthread_mutex_t *mutex;
  struct space_owner owner;
  int root;  // The thread's.
  // Under the mutex:
  bool has_ended;  // Then its thread no longer touches it.
  uint64_t asked_at_ns;
  int map;  // As it was last opened, so that we can read on after it is deleted.
  size_t count;
  struct jit_map_look looks[MAX_LOOKS];  // From the last request on.
};

// `began_at_ns` is from before the file was sought. With no descriptor, the look is of no file.
static bool look_at(int fd, uint64_t began_at_ns, struct jit_map_look *look) {
  struct stat status = {0};
  if (fd >= 0 && fstat(fd, &status)) return false;
  *look = (struct jit_map_look){status.st_ino, status.st_size, timespec_ns(status.st_mtim),
                                clock_ns(CLOCK_REALTIME), began_at_ns};
  return true;
}

static void add_look(struct watch *watch, const struct jit_map_look *look) {
  struct jit_map_look *last = watch->count ? &watch->looks[watch->count - 1] : NULL;
  // A look that began before the last one ended may show an earlier moment.
  if (last && look->last_seen_ns < last->first_seen_ns && look->first_seen_ns >= last->last_seen_ns)
    return;
  if (last && last->inode && !look->inode) return;  // A deleted map may still grow.
  if (last && last->inode == look->inode && last->size == look->size) {
    last->last_seen_ns = look->last_seen_ns;
    return;
  }
  if (watch->count == MAX_LOOKS) {  // Fewer looks only make the bounds wider.
    watch->count /= 2;
    for (size_t i = 0; i < watch->count; i++) watch->looks[i] = watch->looks[2 * i + 1];
  }
  watch->looks[watch->count++] = *look;
}

// From Linux 6.12, a thread that asks for short turns on the CPU gets them sooner.
static void ask_for_short_turns(void) {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes = {sizeof attributes, SCHED_OTHER, .nice = getpriority(PRIO_PROCESS, 0),
                  .runtime_ns = NS_PER_MS / 10};
  if (sched_getscheduler(0) == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &attributes, 0);
}

static void *run_watch(void *argument) {
  struct watch *watch = argument;
  ask_for_short_turns();
  uint64_t changed_at_ns = clock_ns(CLOCK_MONOTONIC), size = 0;
  for (bool is_wanted = true; is_wanted;) {
    bool is_alive = !kill(watch->owner.pid, 0) || errno != ESRCH;
    uint64_t began_at_ns = clock_ns(CLOCK_REALTIME);
    int place = requested_file_locate_jit_map(watch->root, watch->owner.inner_pid);
    struct jit_map_look look;
    bool has_look = (place >= 0 || errno == ENOENT) && look_at(place, began_at_ns, &look);
    close_at(&place);
    pthread_mutex_lock(watch->mutex);
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (has_look) add_look(watch, &look);
    is_wanted = is_alive && now_ns - watch->asked_at_ns < UNASKED_NS;
    pthread_mutex_unlock(watch->mutex);
    if (has_look && look.size != size) {
      size = look.size;
      changed_at_ns = now_ns;
    }
    uint64_t pause_ns = (now_ns - changed_at_ns) / QUIET_PER_PAUSE;
    usleep(MIN(MAX(pause_ns, MIN_PAUSE_NS), MAX_PAUSE_NS) / 1000);
  }
  close_at(&watch->root);
  usleep(MAX_PAUSE_NS * 10 / 1000);  // The last samples are still on their way.
  pthread_mutex_lock(watch->mutex);
  int map = take_fd(&watch->map);
  watch->has_ended = true;
  pthread_mutex_unlock(watch->mutex);
  close_at(&map);
  return NULL;
}

static void start_thread(struct watch *watch, int root) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  watch->root = dup(root);
  watch->has_ended = watch->root < 0 || pthread_create(&thread, &attributes, run_watch, watch);
  pthread_attr_destroy(&attributes);
  if (watch->has_ended) close_at(&watch->root);
}

// Call it under the mutex. Null if there is no room for another.
static struct watch *find_watch(struct jit_watcher *watcher, const struct space_owner *owner) {
  struct watch **spare = NULL;
  for (struct watch **slot = watcher->watches; slot < watcher->watches + MAX_WATCHED_MAPS; slot++) {
    if (*slot && (*slot)->owner.serial == owner->serial) return *slot;
    if (!spare && (!*slot || (*slot)->has_ended)) spare = slot;
  }
  if (!spare || (!*spare && !(*spare = malloc(sizeof **spare)))) return NULL;
  **spare = (struct watch){&watcher->mutex, *owner, .has_ended = true, .map = -1};
  return *spare;
}

// Writes the looks that came before a new one, and then starts afresh from that.
static void take_looks(struct watch *watch, const struct jit_map_look *look, int answer,
                       struct file_reply *reply) {
  size_t count = watch->count;
  while (count && watch->looks[count - 1].first_seen_ns > look->last_seen_ns) count--;
  if (file_write_all(answer, watch->looks, count * sizeof *look)) reply->count = count;
  watch->looks[0] = *look;
  watch->count = 1;
}

// Keeps a map that was found, or brings back the one that was kept. Returns the one to read.
static int keep_open(struct jit_watcher *watcher, struct watch *watch, int map,
                     struct file_reply *reply) {
  int old = -1;
  pthread_mutex_lock(&watcher->mutex);
  if (map >= 0 && !watch->has_ended) {
    old = watch->map;
    watch->map = dup(map);
  } else if (reply->status == FILE_MISSING && watch->map >= 0) {
    map = dup(watch->map);
  }
  pthread_mutex_unlock(&watcher->mutex);
  close_at(&old);  // This may wait for a file system.
  if (map >= 0) *reply = (struct file_reply){.status = FILE_OK};
  return map;
}

static bool copy_text(int map, off_t offset, uint64_t end, int answer) {
  while ((uint64_t)offset < end)
    if (sendfile(answer, map, &offset, end - offset) <= 0) return false;
  return true;
}

static struct watch *renew_watch(struct jit_watcher *watcher, const struct space_owner *owner,
                                 int root) {
  pthread_mutex_lock(&watcher->mutex);
  struct watch *watch = owner->inner_pid ? find_watch(watcher, owner) : NULL;
  if (watch) watch->asked_at_ns = clock_ns(CLOCK_MONOTONIC);
  if (watch && watch->has_ended) start_thread(watch, root);
  pthread_mutex_unlock(&watcher->mutex);
  return watch;
}

int jit_watcher_read(struct jit_watcher *watcher, const struct file_request *request,
                     const struct passed_fds *fds, struct file_reply *reply) {
  struct watch *watch = renew_watch(watcher, &request->owner, fds->fds[FILE_SLOT_ROOT]);
  AUTO_CLOSE int map = requested_file_open_jit_map(request, fds, reply);
  if (watch) map = keep_open(watcher, watch, map, reply);
  if (map < 0) return -1;
  AUTO_CLOSE int answer = memfd_create("jit-map", MFD_CLOEXEC);
  struct jit_map_look look;
  bool has_look = look_at(map, clock_ns(CLOCK_REALTIME), &look);
  if (has_look && look.size > MAX_JIT_MAP_BYTES) {
    file_reply_fail(reply, FILE_BAD, "it is over 128 MiB, and is read no further");
    return -1;
  }
  pthread_mutex_lock(&watcher->mutex);
  if (has_look && watch) take_looks(watch, &look, answer, reply);
  pthread_mutex_unlock(&watcher->mutex);
  reply->count++;
  if (has_look && file_write_all(answer, &look, sizeof look) &&
      copy_text(map, (off_t)request->offset, look.size, answer)) {
    return take_fd(&answer);
  }
  file_reply_fail(reply, FILE_MISSING, "reading it failed");
  return -1;
}
