#include "src/profiling/helper/open_broker.h"

#include <errno.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "src/base/fd_passing.h"
#include "src/base/macros.h"
#include "src/profiling/debug_files/file_finder.h"
#include "src/profiling/elf/compressed_sections.h"

#if defined(__x86_64__)
#define SECOND_ARGUMENT(context) (context)->uc_mcontext.gregs[REG_RSI]
#define RESULT(context) (context)->uc_mcontext.gregs[REG_RAX]
#else
#define SECOND_ARGUMENT(context) (context)->uc_mcontext.regs[1]
#define RESULT(context) (context)->uc_mcontext.regs[0]
#endif

// A signal handler has no other way to these.
static int broker = -1;
static uint64_t inflate_budget_bytes = 2048 * MIB;  // The limit on the heap does not cover them.

_Noreturn static void serve(int socket, int root, const struct file_rights *rights) {
  file_rights_assume(rights);
  char path[PATH_MAX + 1];
  struct passed_fds none;
  for (ssize_t size; (size = fd_passing_receive(socket, path, PATH_MAX, &none)) > 0;) {
    path[size] = '\0';
    AUTO_CLOSE int fd = file_finder_open(root, path);
    fd_passing_send(socket, "", 0, &(struct passed_fds){{fd, -1, -1}});
  }
  _exit(0);
}

static void on_open(int number UNUSED, siginfo_t *info UNUSED, void *untyped) {
  ucontext_t *context = untyped;
  const char *path = (const char *)SECOND_ARGUMENT(context);  // NOLINT(*-int-to-ptr)
  struct passed_fds answer = NO_PASSED_FDS;
  if (fd_passing_send(broker, path, strnlen(path, PATH_MAX - 1) + 1, &answer) > 0)
    fd_passing_receive(broker, NULL, 0, &answer);
  // The signal comes from the call itself, so it is safe to do here what libdw could do there.
  int fd = answer.fds[0] < 0
               ? -1
               : compressed_sections_inflate_file(answer.fds[0], &inflate_budget_bytes);
  RESULT(context) = fd >= 0 ? fd : -ENOENT;
}

// Every open of glibc's is an openat. A call by another architecture's numbers ends the process.
static bool trap_opens(void) {
  struct sigaction action = {.sa_sigaction = on_open, .sa_flags = SA_SIGINFO};
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  bool is_trapped = filter && !seccomp_rule_add(filter, SCMP_ACT_TRAP, SCMP_SYS(openat), 0) &&
                    !sigaction(SIGSYS, &action, NULL) &&
                    !sigprocmask(SIG_SETMASK, &action.sa_mask, NULL) && !seccomp_load(filter);
  seccomp_release(filter);
  return is_trapped;
}

void open_broker_start(int root, const struct file_rights *rights) {
  int sockets[2];
  if (root >= 0 && !socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets)) {
    if (!fork()) {
      close(STDIN_FILENO);
      close(sockets[0]);
      serve(sockets[1], root, rights);
    }
    close(sockets[1]);
    broker = sockets[0];
  }
  if (!trap_opens()) setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
}

void open_broker_stop(void) {
  close_at(&broker);
  wait(NULL);
}
