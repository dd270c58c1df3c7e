// Whose rights open the paths that a profiled process chooses. For the helper process.
#pragma once

#include <sys/capability.h>

#include "src/profiling/process/proc_text.h"

struct file_rights {
  uid_t uid;
  gid_t gid;
  bool reads_all;
};

// A process whose user we never learned counts as nobody. `file` is one that it has mapped, or -1.
// Root may have become anybody before we could ask, and then that file's owner stands in, who
// chose the paths in it.
struct file_rights file_rights_of(const struct space_owner *owner, int file);

// Opens files with these rights, until the result is passed to the second function. With null it
// does nothing. Without CAP_SETUID the user stays ours.
cap_t file_rights_assume(const struct file_rights *rights);
void file_rights_resume(cap_t own);
