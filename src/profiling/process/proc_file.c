#include "src/profiling/process/proc_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "src/base/file.h"
#include "src/base/hash_map.h"
#include "src/profiling/process/stall_guard.h"

struct access {
  char path[160];
  size_t limit;
  uint64_t offset;
  int flags;
  pid_t tid;
  int memory;
  uint8_t byte;
  // The results:
  int failure;
  int fd;
  struct buffer contents;
  char *link;
  uint64_t address;
};

static void discard(void *data) {
  struct access *access = data;
  close_at(&access->fd);
  buffer_deinit(&access->contents);
  free(access->link);
}

static struct access make(struct proc *proc, void (*run)(void *), pid_t id, const char *name,
                          struct access access) {
  access.failure = ETIMEDOUT;
  access.fd = -1;
  snprintf(access.path, sizeof access.path, "%s/%d/%s", proc->root ?: "/proc", id, name);
  // The files of one folder need the same locks.
  uint64_t key = hash_bytes(name, strcspn(name, "/")) + id;
  proc->stalls +=
      !stall_guard_run((struct guarded_call){key, run, discard}, &access, sizeof access);
  return access;
}

static void run_read(void *data) {
  struct access *access = data;
  AUTO_CLOSE int fd = open(access->path, O_RDONLY | O_CLOEXEC);
  bool is_read = fd >= 0 && (!access->offset || lseek(fd, (off_t)access->offset, SEEK_SET) != -1) &&
                 file_read_fd(&access->contents, access->limit, fd);
  access->failure = is_read ? 0 : errno;
}

int proc_file_read(struct proc *proc, struct buffer *contents, size_t limit, pid_t id,
                   const char *name) {
  struct access access = make(proc, run_read, id, name, (struct access){.limit = limit});
  buffer_deinit(contents);
  *contents = access.contents;
  return access.failure;
}

void proc_file_read_memory(struct proc *proc, struct buffer *contents, size_t limit, pid_t id,
                           uint64_t address) {
  buffer_deinit(contents);
  *contents =
      make(proc, run_read, id, "mem", (struct access){.limit = limit, .offset = address}).contents;
}

static void run_write(void *data) {
  struct access *access = data;
  access->failure = pwrite(access->memory, &access->byte, 1, (off_t)access->offset) < 0 ? errno : 0;
}

void proc_file_write_byte(struct proc *proc, pid_t id, int memory, uint64_t address, uint8_t byte) {
  make(proc, run_write, id, "mem",
       (struct access){.offset = address, .memory = memory, .byte = byte});
}

static void run_open(void *data) {
  struct access *access = data;
  access->fd = open(access->path, access->flags | O_CLOEXEC);
}

int proc_file_open(struct proc *proc, pid_t id, const char *name, int flags) {
  return make(proc, run_open, id, name, (struct access){.flags = flags}).fd;
}

int proc_file_open_mapped(struct proc *proc, pid_t id, uint64_t start, uint64_t end) {
  char name[64];
  snprintf(name, sizeof name, "map_files/%" PRIx64 "-%" PRIx64, start, end);
  return proc_file_open(proc, id, name, O_PATH);
}

static void run_read_link(void *data) {
  struct access *access = data;
  char link[PATH_MAX];
  ssize_t length = readlink(access->path, link, sizeof link);
  if (length > 0) access->link = strndup(link, length);
}

char *proc_file_read_link(struct proc *proc, pid_t id, const char *name) {
  return make(proc, run_read_link, id, name, (struct access){0}).link;
}

// glibc tells the kernel where a thread's list of robust mutexes is. The call takes the same lock
// as the file "syscall".
static void run_find_thread_block(void *data) {
  struct access *access = data;
  syscall(SYS_get_robust_list, access->tid, &access->address, &(size_t){0});
}

uint64_t proc_file_find_thread_block(struct proc *proc, pid_t tid) {
  return make(proc, run_find_thread_block, tid, "syscall", (struct access){.tid = tid}).address;
}
