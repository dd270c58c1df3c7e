// without_bpf COMMAND...: runs it with bpf(2) refused, as in a container. It takes root, so that
// set-uid programs still work.
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  if (argc > 1 && !seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0) &&
      !seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW) &&
      !seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(bpf), 0) && !seccomp_load(filter))
    execvp(argv[1], argv + 1);
  perror("without_bpf");
  return 1;
}
