// Runs a command that may not make memory both writable and executable, as under systemd's
// MemoryDenyWriteExecute.
#include <errno.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  if (argc < 2 ||
      seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(mprotect), 1,
                       SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, PROT_EXEC)) ||
      seccomp_load(filter))
    return 1;
  execvp(argv[1], argv + 1);
  return 127;
}
