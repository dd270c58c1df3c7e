#include "src/profiling/process/proc_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "src/base/file.h"
#include "src/base/hash_map.h"
#include "src/profiling/process/stall_guard.h"

struct access {
  char path[96];
  size_t limit;
  int flags;
  // The results:
  int failure;
  int fd;
  struct buffer contents;
  char *link;
};

static void discard(void *data) {
  struct access *access = data;
  close_at(&access->fd);
  buffer_deinit(&access->contents);
  free(access->link);
}

static struct access make(void (*run)(void *), pid_t id, const char *name, size_t limit,
                          int flags) {
  struct access access = {.limit = limit, .flags = flags, .failure = ETIMEDOUT, .fd = -1};
  snprintf(access.path, sizeof access.path, "/proc/%d/%s", id, name);
  // The files of one folder need the same locks.
  uint64_t key = hash_bytes(name, strcspn(name, "/")) + id;
  // A helper reads only its own, and must start no thread that would keep its privileges.
  if (id == getpid()) {
    run(&access);
  } else {
    stall_guard_run((struct guarded_call){key, run, discard}, &access, sizeof access);
  }
  return access;
}

static void run_read(void *data) {
  struct access *access = data;
  access->failure = file_read(&access->contents, access->limit, "%s", access->path) ? 0 : errno;
}

int proc_file_read(struct buffer *contents, size_t limit, pid_t id, const char *name) {
  struct access access = make(run_read, id, name, limit, 0);
  buffer_deinit(contents);
  *contents = access.contents;
  return access.failure;
}

static void run_open(void *data) {
  struct access *access = data;
  access->fd = open(access->path, access->flags | O_CLOEXEC);
}

int proc_file_open(pid_t id, const char *name, int flags) {
  return make(run_open, id, name, 0, flags).fd;
}

int proc_file_open_mapped(pid_t id, uint64_t start, uint64_t end) {
  char name[64];
  snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, start, end);
  return proc_file_open(id, name, O_PATH);
}

static void run_read_link(void *data) {
  struct access *access = data;
  char link[PATH_MAX];
  ssize_t length = readlink(access->path, link, sizeof link);
  if (length > 0) access->link = strndup(link, length);
}

char *proc_file_read_link(pid_t id, const char *name) {
  return make(run_read_link, id, name, 0, 0).link;
}
