// sandboxed HOW CALL: installs a seccomp filter that kills it for one system call, which it never
// makes itself. It allocates before and after that, on a coroutine, in a fork and after an exec.
// Given a command after CALL, it only runs that under the filter.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "frames.h"

static void *volatile kept;

// Enough to make the library's table of blocks grow.
FRAME static void allocate(void) {
  for (int i = 0; i < 10000; i++) kept = malloc(10);
}

CALLER(before_filter, allocate())
CALLER(after_filter, allocate())
CALLER(on_coroutine, allocate())
CALLER(in_fork, allocate())
CALLER(after_exec, allocate())

static int install(const char *how, const char *name) {
  unsigned call = !strcmp(name, "madvise")            ? SYS_madvise
                  : !strcmp(name, "process_vm_readv") ? SYS_process_vm_readv
                  : !strcmp(name, "socket")           ? SYS_socket
                                                      : SYS_reboot;
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL);  // As libseccomp probes the kernel.
  syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL);
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) return -1;
  return !strcmp(how, "prctl") ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
                               : (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter);
}

static void run_coroutine(void) {
  static char stack[64 * 1024];
  ucontext_t caller, coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, on_coroutine, 0);
  swapcontext(&caller, &coroutine);
}

int main(int argc, char **argv) {
  if (argc < 3) {
    after_exec();
    run_coroutine();
    return 0;
  }
  if (argc > 3) return install(argv[1], argv[2]) ?: execvp(argv[3], argv + 3);
  before_filter();
  if (install(argv[1], argv[2])) return 1;
  after_filter();
  run_coroutine();
  if (!fork()) {
    in_fork();
    _exit(0);
  }
  int status;
  if (wait(&status) < 0 || status) return 2;
  execl(argv[0], argv[0], NULL);
  return 3;
}
