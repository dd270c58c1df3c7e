#include "src/base/fd_passing.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

#include "src/base/macros.h"

union control {
  struct cmsghdr header;
  char room[CMSG_SPACE(sizeof(struct passed_fds))];
};

void fd_passing_close(struct passed_fds *passed) {
  for (int i = 0; i < FD_PASSING_MAX; i++) close_at(&passed->fds[i]);
}

// A message starts with a byte whose bits tell which slots are filled.
ssize_t fd_passing_send(int socket, const void *data, size_t size,
                        const struct passed_fds *passed) {
  uint8_t filled = 0;
  union control control = {0};
  size_t bytes = 0;
  for (int i = 0; i < FD_PASSING_MAX; i++) {
    if (passed->fds[i] < 0) continue;
    filled |= 1 << i;
    memcpy(control.room + CMSG_LEN(bytes), &passed->fds[i], sizeof(int));
    bytes += sizeof(int);
  }
  control.header.cmsg_len = CMSG_LEN(bytes);
  control.header.cmsg_level = SOL_SOCKET;
  control.header.cmsg_type = SCM_RIGHTS;
  struct iovec parts[] = {{&filled, 1}, {(void *)data, size}};
  struct msghdr message = {.msg_iov = parts,
                           .msg_iovlen = COUNT_OF(parts),
                           .msg_control = &control,
                           .msg_controllen = bytes ? CMSG_SPACE(bytes) : 0};
  ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
  return sent > 0 ? sent - 1 : sent;
}

static ssize_t receive(int socket, struct iovec *parts, size_t count, int flags,
                       struct passed_fds *passed) {
  union control control;
  struct msghdr message = {.msg_iov = parts,
                           .msg_iovlen = count,
                           .msg_control = &control,
                           .msg_controllen = CMSG_LEN(sizeof *passed)};
  *passed = NO_PASSED_FDS;
  ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));
  const struct cmsghdr *header = got < 0 ? NULL : CMSG_FIRSTHDR(&message);
  if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
    memcpy(passed->fds, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
  }
  return got;
}

ssize_t fd_passing_receive(int socket, void *data, size_t size, struct passed_fds *passed) {
  uint8_t filled = 0;
  struct iovec parts[] = {{&filled, 1}, {data, size}};
  struct passed_fds dense;
  ssize_t got = receive(socket, parts, COUNT_OF(parts), 0, &dense);
  for (int slot = 0, next = 0; slot < FD_PASSING_MAX; slot++) {
    passed->fds[slot] = filled >> slot & 1 ? take_fd(&dense.fds[next++]) : -1;
  }
  fd_passing_close(&dense);
  return got > 0 ? got - 1 : got;
}

ssize_t fd_passing_read(int socket, void *data, size_t size, int flags, struct passed_fds *passed) {
  return receive(socket, &(struct iovec){data, size}, 1, flags, passed);
}
