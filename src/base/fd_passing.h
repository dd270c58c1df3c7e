// Sending and receiving on a Unix socket, with descriptors attached.
#pragma once

#include <stddef.h>
#include <sys/types.h>

enum { FD_PASSING_MAX = 3 };

// Each slot is a descriptor or -1.
struct passed_fds {
  int fds[FD_PASSING_MAX];
};

#define NO_PASSED_FDS ((struct passed_fds){{-1, -1, -1}})

void fd_passing_close(struct passed_fds *passed);

// Sends one message on a socket that keeps message boundaries. The descriptors keep their slots.
ssize_t fd_passing_send(int socket, const void *data, size_t size, const struct passed_fds *passed);
ssize_t fd_passing_receive(int socket, void *data, size_t size, struct passed_fds *passed);

// Reads from a stream socket. Descriptors that arrive fill the slots from the first.
ssize_t fd_passing_read(int socket, void *data, size_t size, int flags, struct passed_fds *passed);
