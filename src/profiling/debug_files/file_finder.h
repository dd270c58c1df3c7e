// Opens a profiled process's files: only regular ones, never through a link that leads out of its
// root, and only the very file that it mapped. This may hang, so it runs in a helper process.
#pragma once

#include "src/profiling/helper/protocol.h"

// Opens a regular file for reading, below a root, or with -1 below our own. Returns -1 on failure.
int file_finder_open(int root, const char *path);

// An O_PATH descriptor of whatever lies at the path of a process's JIT map, or -1.
int file_finder_locate_jit_map(int root, pid_t inner_pid);

// These return a descriptor and set the reply's key, or return -1 and set its status.
int file_finder_open_mapped(const struct file_request *request, const struct passed_fds *fds,
                            struct file_reply *reply);
int file_finder_open_jit_map(const struct file_request *request, const struct passed_fds *fds,
                             struct file_reply *reply);
