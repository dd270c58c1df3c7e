// without_bpf [--nor CALL]... COMMAND...: runs it with bpf(2) and any further calls refused, as in
// a container. Set-uid programs keep working only if root runs it.
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// Without CAP_SYS_ADMIN, the kernel takes a filter only from a process that gives up set-uid.
static int load(scmp_filter_ctx filter) {
  return (seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0) || seccomp_load(filter)) &&
         (seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 1) || seccomp_load(filter));
}

int main(int argc, char **argv) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  for (; argc > 2 && !strcmp(argv[1], "--nor"); argc -= 2, argv += 2)
    if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), seccomp_syscall_resolve_name(argv[2]), 0))
      return 1;
  if (argc > 1 && !seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW) &&
      !seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(bpf), 0) && !load(filter))
    execvp(argv[1], argv + 1);
  perror("without_bpf");
  return 1;
}
