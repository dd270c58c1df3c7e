#include "src/profiling/debug_files/file_finder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/profiling/debug_files/file_rights.h"

static int locate(int root, const char *path, int flags) {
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

// Opening a device can have effects, so the kind of file is checked first. Closes `place`.
static int open_regular(int place, struct stat *status) {
  AUTO_CLOSE int owned = place;
  struct statfs system;
  if (owned < 0 || fstat(owned, status) || !S_ISREG(status->st_mode) || fstatfs(owned, &system) ||
      system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
      system.f_type == TRACEFS_MAGIC || system.f_type == DEBUGFS_MAGIC) {
    return -1;
  }
  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/%d", owned);
  return open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

int file_finder_open(int root, const char *path) {
  struct stat status;
  return open_regular(locate(root, path, 0), &status);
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
  return ours.identity.major == identity->major && ours.identity.minor == identity->minor &&
         ours.identity.inode == identity->inode;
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

static struct file_key key_of(const struct stat *status) {
  return (struct file_key){status->st_dev, status->st_ino, status->st_size,
                           timespec_ns(status->st_mtim), false};
}

// mmap needs a descriptor that reads, so only an exec maps a file that its user could not read.
static bool may_be_run_only(int fd, mode_t mode) {
  return (mode & (S_IRGRP | S_IXGRP)) == S_IXGRP || (mode & (S_IROTH | S_IXOTH)) == S_IXOTH ||
         fgetxattr(fd, "system.posix_acl_access", NULL, 0) > 0;
}

static bool may_read(const struct space_owner *owner, int fd) {
  struct stat status;
  struct file_rights rights = file_rights_of(owner, fd);
  cap_t own = file_rights_assume(&rights);
  AUTO_CLOSE int again = open_regular(dup(fd), &status);
  file_rights_resume(own);
  return again >= 0;
}

enum place { PIN, MAP_FILES, HELD_ROOT, LIVE_ROOT, OWN_ROOT, PROGRAM };

// A process may have mapped a file that it cannot open, as when it has given up root since.
static const struct way {
  enum place place;
  bool is_as_daemon;
} ways[] = {{PIN, false},       {MAP_FILES, false}, {HELD_ROOT, false},
            {LIVE_ROOT, false}, {OWN_ROOT, false},  {HELD_ROOT, true},
            {LIVE_ROOT, true},  {OWN_ROOT, true},   {PROGRAM, true}};

static int open_by_path(int root, const struct file_request *request, bool is_as_daemon,
                        struct stat *status) {
  struct file_rights rights = file_rights_of(&request->owner, -1);
  cap_t own = file_rights_assume(is_as_daemon ? NULL : &rights);
  int fd = open_regular(locate(root, request->path, 0), status);
  file_rights_resume(own);
  return fd;
}

static int open_candidate(struct way way, const struct file_request *request,
                          const struct passed_fds *fds, struct stat *status) {
  char path[96];
  if (way.is_as_daemon && request->identity.claimant_plus_one) return -1;
  if (way.place == OWN_ROOT && !way.is_as_daemon && fds->fds[FILE_SLOT_ROOT] >= 0) return -1;
  if (way.place == PIN) return open_regular(dup(fds->fds[FILE_SLOT_PIN]), status);
  if (way.place == OWN_ROOT) return open_by_path(-1, request, way.is_as_daemon, status);
  if (way.place == PROGRAM) {
    snprintf(path, sizeof path, "/proc/%d/exe", request->owner.pid);
    return open_regular(open(path, O_PATH | O_CLOEXEC), status);
  }
  if (way.place == MAP_FILES) {
    if (request->is_behind_lock) return -1;
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, request->owner.pid,
             request->start, request->end);
    return open_regular(open(path, O_PATH | O_CLOEXEC), status);
  }
  snprintf(path, sizeof path, "/proc/%d/root", request->owner.pid);
  AUTO_CLOSE int root =
      way.place == HELD_ROOT ? dup(fds->fds[FILE_SLOT_ROOT]) : open(path, O_PATH | O_CLOEXEC);
  return root < 0 ? -1 : open_by_path(root, request, way.is_as_daemon, status);
}

static bool is_unchanged(const struct file_request *request, const struct stat *status) {
  if (request->operation != FILE_IDENTIFY) {
    return request->key.size == (uint64_t)status->st_size &&
           request->key.modified_ns == timespec_ns(status->st_mtim);
  }
  // Writing moves both times. A link moves only one, and an archive may set the other ahead.
  return timespec_ns(status->st_mtim) <= request->in_use_at_ns ||
         timespec_ns(status->st_ctim) <= request->in_use_at_ns ||
         timespec_ns(status->st_ctim) > clock_ns(CLOCK_REALTIME);
}

int file_finder_open_mapped(const struct file_request *request, const struct passed_fds *fds,
                            struct file_reply *reply) {
  const char *problem = "it is gone, or we may not read it";
  // The kernel reports no such path, and it would lead out of a folder of debug files.
  bool is_plain = !strstr(request->path, "/../");
  for (const struct way *way = ways; is_plain && way < ways + COUNT_OF(ways); way++) {
    struct stat status;
    AUTO_CLOSE int fd = open_candidate(*way, request, fds, &status);
    if (fd < 0 || !has_identity(fd, &status, &request->identity, !way->is_as_daemon)) continue;
    if (!is_unchanged(request, &status)) {
      problem = "it was rewritten after it ran";
      break;
    }
    reply->key = key_of(&status);
    reply->is_per_user = request->operation == FILE_IDENTIFY && may_be_run_only(fd, status.st_mode);
    reply->key.is_run_only = reply->is_per_user && !may_read(&request->owner, fd);
    return take_fd(&fd);
  }
  file_reply_fail(reply, FILE_MISSING, problem);
  return -1;
}

int file_finder_locate_jit_map(int root, pid_t inner_pid) {
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", inner_pid);
  return root >= 0 && inner_pid ? locate(root, path, O_NOFOLLOW) : -1;
}

int file_finder_open_jit_map(const struct file_request *request, const struct passed_fds *fds,
                             struct file_reply *reply) {
  // The times of files and of process starts are both coarse.
  const uint64_t slack_ns = 20 * NS_PER_MS;
  int place = file_finder_locate_jit_map(fds->fds[FILE_SLOT_ROOT], request->owner.inner_pid);
  struct stat status;
  AUTO_CLOSE int fd = open_regular(place, &status);
  if (place < 0) {
    file_reply_fail(reply, FILE_MISSING, "");
  } else if (fd < 0) {
    file_reply_fail(reply, FILE_BAD, "it is not a regular file that we may read");
  } else if (status.st_uid != request->owner.uid && (status.st_uid || !request->owner.was_root)) {
    file_reply_fail(reply, FILE_BAD, "it belongs to another user");
  } else if (timespec_ns(status.st_mtim) + slack_ns < request->owner.started_at_ns) {
    file_reply_fail(reply, FILE_MISSING, "it is older than the process");
  } else {
    reply->key = key_of(&status);
    return take_fd(&fd);
  }
  return -1;
}
