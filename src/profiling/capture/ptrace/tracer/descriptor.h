// What a descriptor of another process stands for, as far as that decides a transfer's count.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum descriptor_kind {
  DESCRIPTOR_OTHER,
  DESCRIPTOR_FILE,     // Or a disk.
  DESCRIPTOR_ENDLESS,  // A device such as /dev/null, /dev/zero or /dev/urandom.
  DESCRIPTOR_TERMINAL,
  DESCRIPTOR_PIPE,
  DESCRIPTOR_NONBLOCKING_PIPE,
  DESCRIPTOR_STREAM_SOCKET,
  DESCRIPTOR_NONBLOCKING_STREAM_SOCKET,
  DESCRIPTOR_DATAGRAM_SOCKET,  // One that blocks.
};

enum descriptor_kind descriptor_find_kind(pid_t tid, int fd);
