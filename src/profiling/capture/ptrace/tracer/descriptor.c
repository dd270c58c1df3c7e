#include "src/profiling/capture/ptrace/tracer/descriptor.h"

#include <fcntl.h>
#include <linux/major.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "src/base/file.h"

static bool is_endless(const struct statx *device) {
  enum { NULL_DEVICE = 3, ZERO = 5, FULL = 7, URANDOM = 9 };
  uint32_t minor = device->stx_rdev_minor;
  return device->stx_rdev_major == MEM_MAJOR &&
         (minor == NULL_DEVICE || minor == ZERO || (minor >= FULL && minor <= URANDOM));
}

static bool is_terminal(const struct statx *device) {
  enum { USB_MODEM = 166, USB_SERIAL = 188, BOARD_SERIAL = 204 };
  uint32_t major = device->stx_rdev_major;
  return major == TTY_MAJOR || major == TTYAUX_MAJOR || major == UNIX98_PTY_SLAVE_MAJOR ||
         major == USB_MODEM || major == USB_SERIAL || major == BOARD_SERIAL;
}

static bool blocks(pid_t tid, int fd) {
  AUTO_BUFFER struct buffer text = {0};
  if (!file_read(&text, KIB, "/proc/%d/fdinfo/%d", tid, fd)) return false;
  const char *flags = strstr((const char *)text.data, "flags:");
  return flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

// Before Linux 5.15 all kinds of Unix socket have one name. Their list has the type, the state
// "connected" and the inode side by side.
static bool is_stream_socket(pid_t tid, const char *path, uint64_t inode) {
  AUTO_BUFFER struct buffer list = {0};
  char name[64] = "";
  getxattr(path, "system.sockprotoname", name, sizeof name - 1);
  if (strcmp(name, "UNIX") != 0) return strstr(name, "TCP") || !strcmp(name, "UNIX-STREAM");
  if (!file_read(&list, 4 * MIB, "/proc/%d/net/unix", tid)) return false;
  size_t length = snprintf(name, sizeof name, " 0001 03 %5llu", (unsigned long long)inode);
  for (const char *at = (char *)list.data; (at = strstr(at, name)); at += length)
    if (at[length] <= ' ') return true;
  return false;
}

enum descriptor_kind descriptor_find_kind(pid_t tid, int fd) {
  AUTO_BUFFER struct buffer text = {0};
  const char *path = buffer_format(&text, "/proc/%d/fd/%d", tid, fd);
  struct statx file;
  if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &file))
    return DESCRIPTOR_OTHER;
  if (S_ISREG(file.stx_mode) || S_ISBLK(file.stx_mode)) return DESCRIPTOR_FILE;
  if (S_ISCHR(file.stx_mode) && is_endless(&file)) return DESCRIPTOR_ENDLESS;
  if (S_ISCHR(file.stx_mode) && is_terminal(&file)) return DESCRIPTOR_TERMINAL;
  if (S_ISFIFO(file.stx_mode))
    return blocks(tid, fd) ? DESCRIPTOR_PIPE : DESCRIPTOR_NONBLOCKING_PIPE;
  if (!S_ISSOCK(file.stx_mode)) return DESCRIPTOR_OTHER;
  if (is_stream_socket(tid, path, file.stx_ino))
    return blocks(tid, fd) ? DESCRIPTOR_STREAM_SOCKET : DESCRIPTOR_NONBLOCKING_STREAM_SOCKET;
  return blocks(tid, fd) ? DESCRIPTOR_DATAGRAM_SOCKET : DESCRIPTOR_OTHER;
}
