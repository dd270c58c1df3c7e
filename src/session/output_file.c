#include "src/session/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "src/base/log.h"
#include "src/base/text.h"

#define STDOUT_IS_CLOSED "the standard output is closed"

bool output_file_fail(const struct output_file *file, int failure, struct error *error) {
  bool is_stdout = !strcmp(file->name, "-");
  bool is_full = failure == ENOSPC || failure == EDQUOT || failure == EFBIG;
  return error_set(error, "cannot write %s: %s; %s", is_stdout ? "the output" : file->name,
                   is_stdout && failure == EBADF ? STDOUT_IS_CLOSED : strerror(failure),
                   is_full ? "free some space, or choose another place with -o"
                           : "choose another place with -o");
}

static bool is_stdout_open(void) { return (fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) != O_RDONLY; }

static _Noreturn void fail_on_stdout(void) {
  log_line("cannot write the output: %s; redirect it elsewhere",
           is_stdout_open() ? strerror(errno) : STDOUT_IS_CLOSED);
  _exit(EXIT_FAILURE);
}

void output_file_require_stdout(void) {
  if (!is_stdout_open()) fail_on_stdout();
}

void output_file_flush_stdout(void) {
  errno = EIO;  // For a write that failed earlier.
  if (fflush(stdout) || ferror(stdout)) fail_on_stdout();
}

// Otherwise the user who ran sudo could not open a file that is for its owner only.
static void give_to_sudo_user(int fd) {
  uint64_t user, group;
  if (!geteuid() && text_to_number(getenv("SUDO_UID") ?: "", &user) &&
      text_to_number(getenv("SUDO_GID") ?: "", &group)) {
    (void)!fchown(fd, user, group);
  }
}

#define PATH_OF_FD "/proc/self/fd/%d"

// A nameless file can be linked only through /proc, so it is of no use without that.
static int open_nameless(const char *folder, mode_t mode) {
  AUTO_CLOSE int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  AUTO_BUFFER struct buffer link = {0};
  return fd >= 0 && !access(buffer_format(&link, PATH_OF_FD, fd), F_OK) ? take_fd(&fd) : -1;
}

// The remover is another program in another session, so that what kills us spares it. If it cannot
// start, we do without.
static void start_remover(struct output_file *file) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  char *words[] = {"sh", "-c", "read -r _; rm -f -- \"$0\"", file->temporary, NULL};
  char *variables[] = {"PATH=/usr/bin:/bin", NULL};
  if (posix_spawn(&file->remover, "/bin/sh", &actions, &attributes, words, variables))
    file->remover = 0;
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (file->remover) file->exit_pipe = take_fd(&ends[1]);
  close_at(&ends[0]);
  close_at(&ends[1]);
}

static void forget_temporary(struct output_file *file) {
  if (file->remover && !kill(file->remover, SIGKILL))
    TEMP_FAILURE_RETRY(waitpid(file->remover, NULL, 0));
  file->remover = 0;
  close_at(&file->exit_pipe);
  free(file->temporary);
  file->temporary = NULL;
  file->has_temporary_name = false;
}

// A failure leaves errno set.
static void open_unpublished(struct output_file *file, mode_t mode) {
  file->path = realpath(file->name, NULL) ?: strdup(file->name);
  AUTO_FREE char *folder =
      file->path ? strndup(file->path, text_last_path_part(file->path) - file->path) : NULL;
  char *temporary;
  if (!folder || asprintf(&temporary, "%s.tperf-%08x", folder, arc4random()) < 0) return;
  file->temporary = temporary;
  file->fd = open_nameless(*folder ? folder : ".", mode);
  if (file->fd < 0) {
    start_remover(file);
    file->fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    file->has_temporary_name = file->fd >= 0;
  }
  if (file->fd >= 0) give_to_sudo_user(file->fd);
}

bool output_file_open(struct output_file *file, const char *name, mode_t mode,
                      struct error *error) {
  *file = (struct output_file){name, .fd = -1, .exit_pipe = -1};
  struct stat status;
  if (!strcmp(name, "-") || !strcmp(name, "/dev/stdout")) {
    file->name = "-";
    if (!is_stdout_open()) return output_file_fail(file, EBADF, error);
    file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  } else if (!stat(name, &status) && !S_ISREG(status.st_mode)) {
    file->fd = open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC);
  } else {
    open_unpublished(file, mode);
  }
  return file->fd >= 0 || output_file_fail(file, errno, error);
}

static bool link_as(const struct output_file *file, const char *path) {
  AUTO_BUFFER struct buffer link = {0};
  return !linkat(AT_FDCWD, buffer_format(&link, PATH_OF_FD, file->fd), AT_FDCWD, path,
                 AT_SYMLINK_FOLLOW);
}

// A link cannot replace a file, so then ours has the hidden name until the next system call.
static bool give_final_name(struct output_file *file) {
  if (!file->has_temporary_name) {
    if (link_as(file, file->path)) return true;
    if (errno != EEXIST || !link_as(file, file->temporary)) return false;
    file->has_temporary_name = true;
  }
  return !rename(file->temporary, file->path);
}

bool output_file_publish(struct output_file *file, struct error *error) {
  if (!file->temporary) return true;
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool is_named = give_final_name(file) || output_file_fail(file, errno, error);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (is_named) forget_temporary(file);
  return is_named;
}

void output_file_deinit(struct output_file *file) {
  if (!file->name) return;
  if (file->has_temporary_name) unlink(file->temporary);
  forget_temporary(file);
  close_at(&file->fd);
  free(file->path);
}
