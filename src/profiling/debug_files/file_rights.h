// Whose rights open the paths that a profiled process chooses.
#pragma once

#include <sys/capability.h>

#include "src/profiling/process/proc_text.h"

struct file_rights {
  uid_t uid;
  gid_t gid;
  bool reads_all;
};

// A process whose user we never learned counts as nobody. `file` is a file that it maps, or -1.
// A process of root's that ended before we could ask may have changed its user. It then gets the
// rights of that file's owner, who chose the paths in the file.
struct file_rights file_rights_of(const struct space_owner *owner, int file);

// Opens files with these rights, until the result is passed to file_rights_resume. Null changes
// nothing. Without CAP_SETUID the user stays ours.
cap_t file_rights_assume(const struct file_rights *rights);
void file_rights_resume(cap_t own);

// Becomes the profiled process's user, in its root and with no capabilities, so that a fault in a
// parser gains it nothing. Without the right to, we are that user already.
bool file_rights_become(struct file_rights rights, int root);
