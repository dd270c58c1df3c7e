#include "src/profiling/memory/carried_library.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "src/base/file.h"
#include "src/base/one_file.h"
#include "src/base/text.h"
#include "src/profiling/memory/advice.h"

static int library = -1;

static bool write_library(int fd) {
  enum { MAX_BYTES = 64 * MIB };
  if (is_one_file())
    return file_write_all(fd, one_file.heap_library,
                          one_file.heap_library_end - one_file.heap_library);
  AUTO_FREE char *path = heap_advice_find_library();
  AUTO_BUFFER struct buffer bytes = {0};
  return path && file_read(&bytes, MAX_BYTES, "%s", path) &&
         file_write_all(fd, bytes.data, bytes.size);
}

int carried_library_open(void) {
  if (library >= 0) return library;
  AUTO_CLOSE int fd = memfd_create(HEAP_LIBRARY_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (fd >= 0 && write_library(fd) &&
      !fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
    library = take_fd(&fd);
  return library;
}

void carried_library_withdraw(void) {
  struct stat status;
  if (!fstat(library, &status)) fchmod(library, status.st_mode & ~HEAP_LIBRARY_IS_OFFERED);
}

static bool is_library(const char *path) {
  return library >= 0 && text_starts_with(path, "/memfd:" HEAP_LIBRARY_NAME);
}

void carried_library_stand_in(struct mapping_report *report) {
  struct stat ours;
  if (!is_library(report->path) || fstat(library, &ours)) return;
  report->identity.major = major(ours.st_dev);
  report->identity.minor = minor(ours.st_dev);
  report->identity.inode = ours.st_ino;
}

struct held_file *carried_library_hold(struct held_files *files, const struct mapped_file *file) {
  if (!is_library(file->path)) return NULL;
  return held_files_find(files, file->identity_hash)
             ?: held_files_add(files, file->identity_hash,
                               file_open(O_PATH, "/proc/self/fd/%d", library), -1);
}
