#include "src/profiling/memory/carried_library.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "src/base/file.h"
#include "src/base/one_file.h"
#include "src/base/text.h"
#include "src/profiling/memory/protocol.h"

static int library = -1;

int carried_library_open(void) {
  if (library >= 0) return library;
  AUTO_CLOSE int fd = memfd_create(HEAP_LIBRARY_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (fd >= 0 &&
      file_write_all(fd, one_file.heap_library,
                     one_file.heap_library_end - one_file.heap_library) &&
      !fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
    library = take_fd(&fd);
  return library;
}

void carried_library_withdraw(void) {
  struct stat status;
  if (!fstat(library, &status)) fchmod(library, status.st_mode & ~HEAP_LIBRARY_IS_OFFERED);
}

struct held_file *carried_library_hold(struct held_files *files, const struct mapped_file *file) {
  if (library < 0 || !text_starts_with(file->path, "/memfd:" HEAP_LIBRARY_NAME)) return NULL;
  return held_files_find(files, file->identity_hash)
             ?: held_files_add(files, file->identity_hash,
                               file_open(O_PATH, "/proc/self/fd/%d", library), -1);
}
