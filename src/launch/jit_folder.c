#include "src/launch/jit_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "src/base/file.h"
#include "src/launch/survivor.h"

// A large program's jitdump has tens of megabytes, and must not take the last of its space.
#define MIN_FREE_BYTES (256 * MIB)

// A process that outlives us keeps its file open, so the file is also emptied. Whatever somebody
// has linked here from elsewhere stays as it is.
static void remove_file(int folder, const char *name) {
  AUTO_CLOSE int file = openat(folder, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  struct stat status;
  if (!unlinkat(folder, name, 0) && file >= 0 && !fstat(file, &status) && !status.st_nlink)
    (void)!ftruncate(file, 0);
}

// A process may add a file meanwhile.
static void remove_folder(const char *path) {
  enum { MAX_ROUNDS = 8 };
  for (int round = 0; round < MAX_ROUNDS && rmdir(path) && errno == ENOTEMPTY; round++) {
    DIR *files = opendir(path);
    for (const struct dirent *file; files && (file = readdir(files));)
      remove_file(dirfd(files), file->d_name);
    if (files) closedir(files);
  }
}

// A runtime maps its jitdump as code. The command may change its user, who can then add a file but
// list none.
static char *make_folder(const char *place) {
  struct statvfs system;
  char *path;
  if (!place || *place != '/' || statvfs(place, &system) || (system.f_flag & ST_NOEXEC) ||
      system.f_bavail * system.f_frsize < MIN_FREE_BYTES ||
      asprintf(&path, "%s/tperf-jit-XXXXXX", place) < 0)
    return NULL;
  if (!mkdtemp(path)) return free(path), NULL;
  chmod(path, S_ISVTX | 0733);
  return path;
}

void jit_folder_init(struct jit_folder *folder) {
  // A command is the most likely to fill /tmp, or to get one of its own.
  const char *places[] = {"/dev/shm", "/var/tmp", getenv("TMPDIR"), "/tmp"};
  struct rlimit file_size;
  // A write past that limit would kill the program.
  if (getrlimit(RLIMIT_FSIZE, &file_size) || file_size.rlim_cur != RLIM_INFINITY) return;
  for (size_t i = 0; i < COUNT_OF(places) && !folder->path; i++)
    folder->path = make_folder(places[i]);
  folder->remover = folder->path ? survivor_fork("jit-remover", -1) : -1;
  if (folder->remover) return;
  remove_folder(folder->path);
  _exit(0);
}

void jit_folder_deinit(struct jit_folder *folder) {
  if (folder->path) remove_folder(folder->path);
  survivor_cancel(folder->remover);
  free(folder->path);
  *folder = (struct jit_folder){0};
}
