#include "src/push/follower.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/text.h"
#include "src/report/read/packet_reader.h"
#include "src/session/rotation.h"

enum { POLL_US = 1000 * 1000 };
#define WHOLE_FILE UINT64_MAX
#define STATE_FORMAT "%020" PRIu64 " %020" PRIu64 " %020" PRIu64 "\n"

// The file that was sent last, or is being sent. All zeros before the first.
struct progress {
  uint64_t number;
  uint64_t started_at_ns;  // Tells it from a later file with its number.
  uint64_t position;
};

struct follower {
  struct pusher pusher;
  struct rotation rotation;
  struct buffer state_path;
  int state;
  struct progress progress;
};

static bool fail_on_state(const struct follower *follower, struct error *error) {
  return error_set(error, "cannot use %s: %s; name a file that tperf may write with --state",
                   follower->state_path.data, strerror(errno));
}

// The line always has one length, and is within one sector.
static bool save(struct follower *follower, struct error *error) {
  char line[64];
  struct progress progress = follower->progress;
  int length = snprintf(line, sizeof line, STATE_FORMAT, progress.number, progress.started_at_ns,
                        progress.position);
  return (pwrite(follower->state, line, length, 0) == length && !fdatasync(follower->state)) ||
         fail_on_state(follower, error);
}

static bool on_progress(struct pusher *pusher, struct error *error) {
  struct follower *follower = CONTAINER_OF(pusher, struct follower, pusher);
  follower->progress.position = pusher->position;
  return save(follower, error);
}

// Each recording has a state for each server.
static bool choose_state_path(struct follower *follower, struct error *error) {
  const char *stem = follower->rotation.stem, *home = getenv("XDG_STATE_HOME") ?: "";
  struct buffer *path = &follower->state_path;
  if (*home != '/' && !getenv("HOME"))
    return error_set(error,
                     "there is no home folder in which to note what was sent; give --state FILE");
  AUTO_BUFFER struct buffer key = {0};
  AUTO_FREE char *folder =
      realpath(buffer_format(&key, "%.*s.", (int)(text_last_path_part(stem) - stem), stem), NULL);
  if (!folder)
    return error_set(error, "cannot find the folder of %s: %s; make it, or give the recorder's -o",
                     stem, strerror(errno));
  buffer_format(&key, "%s/%s %s", folder, text_last_path_part(stem),
                sender_address(follower->pusher.sender));
  buffer_format(path, "%s%s/tperf/push-%016" PRIx64, *home == '/' ? home : getenv("HOME"),
                *home == '/' ? "" : "/.local/state", hash_bytes(key.data, key.size));
  if (path->failed) return error_out_of_memory(error);
  for (char *slash = (char *)path->data; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    mkdir((const char *)path->data, 0700);
  }
  return true;
}

static bool load(struct follower *follower, struct error *error) {
  const char *path = (const char *)follower->state_path.data;
  AUTO_BUFFER struct buffer text = {0};
  follower->state = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (follower->state >= 0 && flock(follower->state, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
    return error_set(error, "another `tperf push` is using %s; end that one first", path);
  if (follower->state < 0 || !file_read_fd(&text, KIB, follower->state))
    return fail_on_state(follower, error);
  char *rest = (char *)text.data;
  uint64_t *fields[] = {&follower->progress.number, &follower->progress.started_at_ns,
                        &follower->progress.position};
  for (size_t i = 0; text.size && i < COUNT_OF(fields); i++)
    if (!rest || !text_to_number(strsep(&rest, " "), fields[i]))
      return error_set(error,
                       "%s is not a state of `tperf push`; name another with --state, or remove it "
                       "to send every file again",
                       path);
  return true;
}

static int open_number(const struct follower *follower, uint64_t number) {
  AUTO_FREE char *path = rotation_name(&follower->rotation, number);
  return path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
}

static uint64_t start_of(int fd) {
  uint64_t started_at_ns = fd < 0 ? 0 : packet_reader_peek_start(dup(fd)).real_ns;
  lseek(fd, 0, SEEK_SET);
  return started_at_ns;
}

// A recorder uses the numbers of removed files again. So files that are newer than the one that was
// sent last are still to be sent, whatever their numbers. Returns the index of the first to send.
static size_t find_first(struct follower *follower, const rotation_numbers *numbers) {
  struct progress *progress = &follower->progress;
  size_t first = FIRST_INDEX_WHERE(i, numbers->count, numbers->items[i] > progress->number);
  while (first) {
    AUTO_CLOSE int fd = open_number(follower, numbers->items[first - 1]);
    uint64_t started_at_ns = start_of(fd);
    bool is_same =
        numbers->items[first - 1] == progress->number && started_at_ns == progress->started_at_ns;
    if (is_same) return first - (progress->position != WHOLE_FILE);
    if (started_at_ns <= progress->started_at_ns) break;
    first--;
  }
  return first;
}

static void report_removed(const struct follower *follower, uint64_t next) {
  const struct progress *progress = &follower->progress;
  uint64_t first = progress->number + (progress->position == WHOLE_FILE);
  if (progress->number && first < next)
    log_line("warning: %" PRIu64 " files of %s, from number %" PRIu64
             " on, were removed before they were sent; give the recorder a higher --keep",
             next - first, follower->rotation.stem, first);
}

enum step { STEP_SENT, STEP_WAITS, STEP_FAILED };

// The recorder has a lock on each file until that is finished, or it is killed.
static enum step send_number(struct follower *follower, uint64_t number, struct error *error) {
  AUTO_FREE char *path = rotation_name(&follower->rotation, number);
  AUTO_CLOSE int fd = open_number(follower, number);
  if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB)) {
    if (errno == ENOENT || errno == EWOULDBLOCK) return STEP_WAITS;
    error_set(error,
              "cannot read %s: %s; record with --group-readable, and give this user that group",
              path, strerror(errno));
    return STEP_FAILED;
  }
  struct progress progress = {number, .started_at_ns = start_of(fd)};
  if (number == follower->progress.number &&
      progress.started_at_ns == follower->progress.started_at_ns)
    progress.position = follower->progress.position;
  report_removed(follower, number);
  follower->progress = progress;
  follower->pusher.position = progress.position;
  if (!save(follower, error)) return STEP_FAILED;
  enum push_result result = pusher_send_file(&follower->pusher, take_fd(&fd), path, error);
  if (result == PUSH_FAILED) return STEP_FAILED;
  if (result == PUSH_UNREADABLE) log_line("warning: leaving out a file: %s", error->message);
  follower->progress.position = WHOLE_FILE;
  return save(follower, error) ? STEP_SENT : STEP_FAILED;
}

static bool follow(struct follower *follower, struct error *error) {
  for (bool is_first = true;; is_first = false) {
    AUTO_VECTOR rotation_numbers numbers = {0};
    if (!rotation_list(&follower->rotation, &numbers))
      return error_set(
          error,
          "cannot list the folder of %s: %s; give the recorder's -o, and let this user read there",
          follower->rotation.stem, strerror(errno));
    if (is_first && !numbers.count)
      log_line("waiting for the first file of %s", follower->rotation.stem);
    enum step step = STEP_SENT;
    for (size_t i = find_first(follower, &numbers); i < numbers.count && step == STEP_SENT; i++)
      step = send_number(follower, numbers.items[i], error);
    if (step == STEP_FAILED) return false;
    usleep(POLL_US);
  }
}

bool follower_run(const struct push_settings *settings, const char *name, const char *state_path,
                  struct error *error) {
  struct follower follower = {.state = -1};
  bool is_ready = pusher_init(&follower.pusher, settings, error) &&
                  (rotation_init(&follower.rotation, name, 0) || error_out_of_memory(error)) &&
                  (state_path ? *buffer_format(&follower.state_path, "%s", state_path) ||
                                    error_out_of_memory(error)
                              : choose_state_path(&follower, error));
  follower.pusher.on_progress = on_progress;
  if (is_ready && load(&follower, error)) follow(&follower, error);
  close_at(&follower.state);
  buffer_deinit(&follower.state_path);
  rotation_deinit(&follower.rotation);
  pusher_deinit(&follower.pusher);
  return false;
}
