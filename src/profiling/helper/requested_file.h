// Opens the file that a request is about, and checks that it is the version that the process ran.
#pragma once

#include "src/profiling/helper/protocol.h"

// These return a descriptor and set the reply's key, or return -1 and set its status.
int requested_file_open(const struct file_request *request, const struct passed_fds *fds,
                        struct file_reply *reply);
int requested_file_open_jit_map(const struct file_request *request, const struct passed_fds *fds,
                                struct file_reply *reply);

// An O_PATH descriptor of whatever lies at the path of a process's JIT map, or -1.
int requested_file_locate_jit_map(int root, pid_t inner_pid);
