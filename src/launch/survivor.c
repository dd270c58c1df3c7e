#include "src/launch/survivor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "src/base/macros.h"

// A process may open another's descriptor through /proc only if it has all that one's capabilities.
static void offer_descriptors(void) {
  cap_t none = cap_init();
  cap_set_proc(none);
  cap_free(none);
  prctl(PR_SET_DUMPABLE, 1);
}

pid_t survivor_fork(const char *name, int offered) {
  AUTO_CLOSE int parent = pidfd_open(getpid(), 0);
  pid_t survivor = parent < 0 ? -1 : fork();
  if (survivor) return survivor;
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  setsid();
  prctl(PR_SET_NAME, name);
  if (offered >= 0) offer_descriptors();
  for (int fd = 0; fd < MAX(parent, offered); fd++)
    if (fd != parent && fd != offered) close(fd);
  closefrom(MAX(parent, offered) + 1);
  TEMP_FAILURE_RETRY(poll(&(struct pollfd){parent, .events = POLLIN}, 1, -1));
  return 0;
}

void survivor_cancel(pid_t survivor) {
  if (survivor > 0 && !kill(survivor, SIGKILL)) TEMP_FAILURE_RETRY(waitpid(survivor, NULL, 0));
}
