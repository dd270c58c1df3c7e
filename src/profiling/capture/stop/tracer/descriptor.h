// What a descriptor of another process stands for, as far as that decides a transfer's count.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum descriptor_kind {
  DESCRIPTOR_OTHER,  // Also any pipe, terminal or socket that does not block.
  DESCRIPTOR_FILE,
  DESCRIPTOR_ENDLESS,  // A device such as /dev/zero or /dev/urandom.
  DESCRIPTOR_PIPE_OR_TERMINAL,
  DESCRIPTOR_STREAM_SOCKET,
};

enum descriptor_kind descriptor_find_kind(pid_t tid, int fd);
