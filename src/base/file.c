#include "src/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

bool file_read_fd(struct buffer *contents, size_t limit, int fd) {
  buffer_clear(contents);
  for (;;) {
    size_t wanted = MIN(limit - contents->size, MAX(4 * KIB, contents->size));
    uint8_t *room = buffer_room(contents, wanted + 1);
    ssize_t got = room ? TEMP_FAILURE_RETRY(read(fd, room, wanted)) : -1;
    if (got < 0) return false;
    room[got] = 0;
    contents->size += got;
    if (!got) return true;
  }
}

static int open_formatted(int flags, const char *format, va_list arguments) {
  char path[PATH_MAX];
  vsnprintf(path, sizeof path, format, arguments);
  return open(path, flags | O_CLOEXEC);
}

int file_open(int flags, const char *format, ...) {
  int fd = CALL_WITH_FORMAT(open_formatted, flags);
  return fd;
}

bool file_read(struct buffer *contents, size_t limit, const char *format, ...) {
  AUTO_CLOSE int fd = CALL_WITH_FORMAT(open_formatted, O_RDONLY);
  return fd >= 0 && file_read_fd(contents, limit, fd);
}

bool file_read_number(int64_t *number, const char *format, ...) {
  AUTO_BUFFER struct buffer contents = {0};
  AUTO_CLOSE int fd = CALL_WITH_FORMAT(open_formatted, O_RDONLY);
  if (fd < 0 || !file_read_fd(&contents, 32, fd)) return false;
  char *end;
  *number = strtoll((char *)contents.data, &end, 10);
  errno = EINVAL;
  return end != (char *)contents.data;
}

bool file_write_all(int fd, const void *data, size_t size) {
  for (const char *next = data; size;) {
    ssize_t written = TEMP_FAILURE_RETRY(write(fd, next, size));
    if (written < 0) return false;
    next += written;
    size -= written;
  }
  return true;
}

int file_in_memory(const char *name, const void *data, size_t size) {
  AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC);
  return file_write_all(fd, data, size) ? take_fd(&fd) : -1;
}

int file_open_null(void) {
  int fd = open("/dev/null", O_RDWR | O_CLOEXEC);
  return fd < 0 ? memfd_create("null", MFD_CLOEXEC) : fd;
}

void file_lift_descriptor_limit(void) {
  struct rlimit limit;
  if (!getrlimit(RLIMIT_NOFILE, &limit))
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}
