#include "src/cli/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "src/base/text.h"

bool output_file_fail(const struct output_file *file, int failure, struct error *error) {
  bool is_full = failure == ENOSPC || failure == EDQUOT || failure == EFBIG;
  return error_set(error, "cannot write %s: %s; %s",
                   strcmp(file->name, "-") ? file->name : "the output", strerror(failure),
                   is_full ? "free some space, or choose another place with -o"
                           : "choose another place with -o");
}

// Otherwise the user who ran sudo could not open a file that is for its owner only.
static void give_to_sudo_user(int fd) {
  uint64_t user, group;
  if (!geteuid() && text_to_number(getenv("SUDO_UID") ?: "", &user) &&
      text_to_number(getenv("SUDO_GID") ?: "", &group)) {
    (void)!fchown(fd, user, group);
  }
}

bool output_file_open(struct output_file *file, const char *name, mode_t mode,
                      struct error *error) {
  *file = (struct output_file){name, .fd = -1};
  struct stat status;
  if (!strcmp(name, "-") || !strcmp(name, "/dev/stdout")) {
    file->name = "-";
    file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  } else if (!stat(name, &status) && !S_ISREG(status.st_mode)) {
    file->fd = open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC);
  } else {
    file->path = realpath(name, NULL) ?: strdup(name);
    char *temporary;
    if (!file->path ||
        asprintf(&temporary, "%.*s.tperf-%08x", (int)(text_last_path_part(file->path) - file->path),
                 file->path, arc4random()) < 0) {
      return error_out_of_memory(error);
    }
    file->fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file->fd < 0) free(temporary);
    if (file->fd >= 0) file->temporary = temporary;
    if (file->fd >= 0) give_to_sudo_user(file->fd);
  }
  return file->fd >= 0 || output_file_fail(file, errno, error);
}

bool output_file_publish(struct output_file *file, struct error *error) {
  if (file->temporary && rename(file->temporary, file->path))
    return output_file_fail(file, errno, error);
  free(file->temporary);
  file->temporary = NULL;
  return true;
}

void output_file_deinit(struct output_file *file) {
  if (!file->name) return;
  if (file->temporary) unlink(file->temporary);
  close_at(&file->fd);
  free(file->temporary);
  free(file->path);
}
