#include "src/profiling/helper/requested_file.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include "src/base/clock.h"
#include "src/base/macros.h"
#include "src/profiling/debug_files/file_finder.h"
#include "src/profiling/debug_files/file_rights.h"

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
  AUTO_CLOSE int again = file_finder_reopen(dup(fd), &status);
  file_rights_resume(own);
  return again >= 0;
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

int requested_file_open(const struct file_request *request, const struct passed_fds *fds,
                        struct file_reply *reply) {
  struct file_query query = {&request->owner,
                             {request->start, request->end, 0, request->identity, request->path},
                             fds->fds[FILE_SLOT_ROOT],
                             fds->fds[FILE_SLOT_PIN],
                             request->is_behind_lock};
  struct stat status;
  AUTO_CLOSE int fd = file_finder_open_mapped(&query, &status);
  if (fd < 0 || !is_unchanged(request, &status)) {
    file_reply_fail(reply, FILE_MISSING,
                    fd < 0 ? "it is gone, or we may not read it" : "it was rewritten after it ran");
    return -1;
  }
  reply->key = key_of(&status);
  reply->is_per_user = request->operation == FILE_IDENTIFY && may_be_run_only(fd, status.st_mode);
  reply->key.is_run_only = reply->is_per_user && !may_read(&request->owner, fd);
  return take_fd(&fd);
}

int requested_file_locate_jit_map(int root, pid_t inner_pid) {
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", inner_pid);
  return root >= 0 && inner_pid ? file_finder_locate(root, path, O_NOFOLLOW) : -1;
}

int requested_file_open_jit_map(const struct file_request *request, const struct passed_fds *fds,
                                struct file_reply *reply) {
  // The times of files and of process starts are both coarse.
  const uint64_t slack_ns = 20 * NS_PER_MS;
  int place = requested_file_locate_jit_map(fds->fds[FILE_SLOT_ROOT], request->owner.inner_pid);
  struct stat status;
  AUTO_CLOSE int fd = file_finder_reopen(place, &status);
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
