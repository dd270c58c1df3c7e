#include "src/profiling/debug_files/file_finder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "src/base/file.h"
#include "src/profiling/debug_files/file_rights.h"

int file_finder_locate(int root, const char *path, int flags) {
  struct open_how how = {.flags = O_PATH | O_CLOEXEC | flags,
                         .resolve = RESOLVE_NO_MAGICLINKS | (root >= 0 ? RESOLVE_IN_ROOT : 0)};
  long fd = -1;
  // The kernel gives up on ".." if anything on the machine is renamed meanwhile.
  for (int tries = 0; tries < 8; tries++) {
    fd = syscall(SYS_openat2, root >= 0 ? root : AT_FDCWD, path, &how, sizeof how);
    if (fd >= 0 || errno != EAGAIN) break;
  }
  return (int)fd;
}

// Opening a device can have effects, so the kind of file is checked first.
int file_finder_reopen(int place, struct stat *status) {
  AUTO_CLOSE int owned = place;
  struct statfs system;
  if (owned < 0 || fstat(owned, status) || !S_ISREG(status->st_mode) || fstatfs(owned, &system) ||
      system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
      system.f_type == TRACEFS_MAGIC || system.f_type == DEBUGFS_MAGIC) {
    return -1;
  }
  return file_open(O_RDONLY | O_NONBLOCK | O_NOCTTY, "/proc/self/fd/%d", owned);
}

int file_finder_open(int root, const char *path) {
  struct stat status;
  return file_finder_reopen(file_finder_locate(root, path, 0), &status);
}

// On btrfs and overlays, stat() and the kernel's reports of mappings disagree. To compare like
// with like, map the file and read how the kernel reports that.
static bool maps_alike(int fd, const struct file_identity *identity) {
  void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
  if (page == MAP_FAILED) return false;
  struct mapping_report ours = {0};
  AUTO_BUFFER struct buffer maps = {0};
  char *rest = file_read(&maps, MAX_MAPS_BYTES, "/proc/self/maps") ? (char *)maps.data : NULL;
  while (rest && ours.start != (uintptr_t)page) proc_parse_mapping(strsep(&rest, "\n"), &ours);
  munmap(page, 1);
  return file_identity_equals(ours.identity, *identity);
}

// A process can arrange that two files share an inode number. So that alone is enough only for a
// file that it has the right to.
static bool has_identity(int fd, const struct stat *status, const struct file_identity *identity,
                         bool is_its_right) {
  long generation = 0;
  // An inode's number is soon used again, with another generation.
  if (identity->generation && !ioctl(fd, FS_IOC_GETVERSION, &generation) &&
      (uint32_t)generation != (uint32_t)identity->generation) {
    return false;
  }
  if (status->st_dev == makedev(identity->major, identity->minor)) {
    return status->st_ino == identity->inode;
  }
  // Perf records name the layer below an overlay, whose device nothing else reveals.
  struct statfs system;
  return maps_alike(fd, identity) ||
         (is_its_right && !fstatfs(fd, &system) && system.f_type == OVERLAYFS_SUPER_MAGIC &&
          (uint32_t)status->st_ino == (uint32_t)identity->inode);
}

enum place { PIN, MAP_FILES, HELD_ROOT, LIVE_ROOT, OWN_ROOT, PROGRAM };

// A process may have mapped a file that it cannot open, as when it has given up root since.
static const struct way {
  enum place place;
  bool is_as_daemon;
} ways[] = {{PIN, false},       {MAP_FILES, false}, {HELD_ROOT, false},
            {LIVE_ROOT, false}, {OWN_ROOT, false},  {HELD_ROOT, true},
            {LIVE_ROOT, true},  {OWN_ROOT, true},   {PROGRAM, true}};

static int open_by_path(int root, const struct file_query *query, bool is_as_daemon,
                        struct stat *status) {
  struct file_rights rights = file_rights_of(query->owner, -1);
  cap_t own = file_rights_assume(is_as_daemon ? NULL : &rights);
  int fd = file_finder_reopen(file_finder_locate(root, query->mapping.path, 0), status);
  file_rights_resume(own);
  return fd;
}

static int open_candidate(struct way way, const struct file_query *query, struct stat *status) {
  pid_t pid = query->owner->pid;
  if (way.is_as_daemon && query->mapping.identity.claimant_plus_one) return -1;
  if (way.place == OWN_ROOT && !way.is_as_daemon && query->root >= 0) return -1;
  if (way.place == MAP_FILES && query->is_behind_lock) return -1;
  if (way.place == PIN) return file_finder_reopen(dup(query->pin), status);
  if (way.place == OWN_ROOT) return open_by_path(-1, query, way.is_as_daemon, status);
  if (way.place == PROGRAM)
    return file_finder_reopen(file_open(O_PATH, "/proc/%d/exe", pid), status);
  if (way.place == MAP_FILES) {
    return file_finder_reopen(file_open(O_PATH, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid,
                                        query->mapping.start, query->mapping.end),
                              status);
  }
  AUTO_CLOSE int root =
      way.place == HELD_ROOT ? dup(query->root) : file_open(O_PATH, "/proc/%d/root", pid);
  return root < 0 ? -1 : open_by_path(root, query, way.is_as_daemon, status);
}

int file_finder_open_mapped(const struct file_query *query, struct stat *status) {
  // The kernel reports no such path, and it would lead out of a folder of debug files.
  if (strstr(query->mapping.path, "/../")) return -1;
  for (const struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
    AUTO_CLOSE int fd = open_candidate(*way, query, status);
    if (fd >= 0 && has_identity(fd, status, &query->mapping.identity, !way->is_as_daemon))
      return take_fd(&fd);
  }
  return -1;
}
