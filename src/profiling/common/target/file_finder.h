// Opens a profiled process's files: only regular ones, never through a link that leads out of its
// root, and only the very file that it mapped. This may hang, so it runs in a helper process.
#pragma once

#include "src/profiling/common/target/file_request.h"

// Opens a regular file for reading, below a root, or with -1 below our own. Returns -1 on failure.
int file_finder_open(int root, const char *path);

// These return a descriptor and set the reply's key, or return -1 and set its status.
int file_finder_open_mapped(const struct file_request *request, const struct passed_fds *fds,
                            struct file_reply *reply);
int file_finder_open_jit_map(const struct file_request *request, const struct passed_fds *fds,
                             struct file_reply *reply);

struct file_user {
  uid_t uid;
  gid_t gid;
};

// Opens files with the rights of a process's user, until the result is passed to the second
// function. It does nothing with null, or without the privilege to.
struct file_user file_finder_act_as(const struct space_owner *owner);
void file_finder_resume(struct file_user own);
