#include "src/profiling/debug_files/file_rights.h"

#include <grp.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "src/base/macros.h"

enum { NOBODY = 65534 };

struct file_rights file_rights_of(const struct space_owner *owner, int file) {
  struct stat status;
  if (!owner->inner_pid) return (struct file_rights){NOBODY, NOBODY, false};
  if (owner->is_guess && !owner->uid && !fstat(file, &status) && status.st_uid)
    return (struct file_rights){status.st_uid, NOBODY, false};
  return (struct file_rights){owner->uid, owner->gid, owner->reads_all};
}

// A change of user would take these capabilities only from root, and only on the way to another.
cap_t file_rights_assume(const struct file_rights *rights) {
  static const cap_value_t overrides[] = {CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH};
  if (!rights || rights->reads_all) return NULL;
  cap_t own = cap_get_proc(), less = cap_dup(own);
  setfsgid(rights->gid);
  setfsuid(rights->uid);
  if (cap_set_flag(less, CAP_EFFECTIVE, COUNT_OF(overrides), overrides, CAP_CLEAR) ||
      cap_set_proc(less)) {
    _exit(EXIT_FAILURE);  // The daemon reports the file as unreadable.
  }
  cap_free(less);
  return own;
}

void file_rights_resume(cap_t own) {
  if (!own) return;
  setfsgid(getegid());
  setfsuid(geteuid());
  cap_set_proc(own);
  cap_free(own);
}

bool file_rights_become(struct file_rights rights, int root) {
  if (root >= 0 && !fchdir(root) && chroot(".") && chdir("/")) return false;
  if (!setgroups(0, NULL) && (setresgid(rights.gid, rights.gid, rights.gid) ||
                              setresuid(rights.uid, rights.uid, rights.uid)))
    return false;
  cap_t none = cap_init();
  bool is_dropped = none && !cap_set_proc(none);
  cap_free(none);
  prctl(PR_SET_DUMPABLE, 0);  // Or that user could take our descriptors.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return is_dropped;
}
